# Merge these keys into Argo CD's two ConfigMaps (with its Helm chart: configs.cm and configs.rbac).
# Replace `shop` with your project, and repeat the lines for each project that may be rolled back.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
data:
  accounts.whypending: apiKey
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-rbac-cm
  namespace: argocd
data:
  # get: ownership, history, sync windows, and the renders that prove a pull request.
  # update: pause and resume auto-sync.
  # sync: roll back, and stop a sync that waits on the stuck pods.
  # An app made by a parent app in another project also needs `get` on that parent.
  policy.whypending.csv: |
    p, role:whypending, applications, get, shop/*, allow
    p, role:whypending, applications, update, shop/*, allow
    p, role:whypending, applications, sync, shop/*, allow
    p, role:whypending, applicationsets, get, shop/*, allow
    g, whypending, role:whypending
