# Needs kube-state-metrics. The standard alerts wait 15 minutes and skip the pods of Jobs.
# Without `honor_labels`, the subject is in the `exported_` labels, so those are kept.
groups:
  - name: whypending
    rules:
      - alert: PodPending
        expr: |
          max by (cluster, namespace, pod, exported_namespace, exported_pod) (
            kube_pod_status_phase{phase="Pending"}
          ) == 1
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            Pod {{ or $labels.exported_namespace $labels.namespace }}/{{ or $labels.exported_pod $labels.pod }}
            has been Pending for 3 minutes.
      # A pod that a quota or an admission rule refuses never exists, so it is never Pending.
      - alert: PodsNotCreated
        expr: |
          max by (cluster, namespace, deployment, exported_namespace) (
            kube_deployment_status_condition{condition="ReplicaFailure", status="true"}
          ) == 1
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            Deployment {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.deployment }}
            cannot create its pods.
