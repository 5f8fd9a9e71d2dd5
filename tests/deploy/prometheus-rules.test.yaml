rule_files: [../../deploy/prometheus-rules.yaml]
tests:
  - name: a pod that stays Pending fires after three minutes, once, and clears when it runs
    interval: 1m
    input_series:
      - series: kube_pod_status_phase{phase="Pending", namespace="shop", pod="import-x7k2p", instance="a"}
        values: 1 1 1 1 1 0
      - series: kube_pod_status_phase{phase="Pending", namespace="shop", pod="import-x7k2p", instance="b"}
        values: 1 1 1 1 1 0
      - series: kube_pod_status_phase{phase="Pending", namespace="shop", pod="quick"}
        values: 1 1 0 0 0 0
      - series: kube_pod_status_phase{phase="Running", namespace="shop", pod="quick"}
        values: 0 0 1 1 1 1
    alert_rule_test:
      - {alertname: PodPending, eval_time: 2m}
      - alertname: PodPending
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, pod: import-x7k2p}
            exp_annotations:
              summary: Pod shop/import-x7k2p has been Pending for 3 minutes.
      - {alertname: PodPending, eval_time: 5m}

  - name: the subject survives when the plain labels name the exporter
    interval: 1m
    input_series:
      - series: kube_pod_status_phase{phase="Pending", cluster="prod", namespace="monitoring", pod="exporter", exported_namespace="shop", exported_pod="web-1"}
        values: 1x5
    alert_rule_test:
      - alertname: PodPending
        eval_time: 4m
        exp_alerts:
          - exp_labels:
              {severity: warning, cluster: prod, namespace: monitoring, pod: exporter,
               exported_namespace: shop, exported_pod: web-1}
            exp_annotations:
              summary: Pod shop/web-1 has been Pending for 3 minutes.

  - name: a Deployment whose pods are refused fires, without the exporter's pod
    interval: 1m
    input_series:
      - series: kube_deployment_status_condition{condition="ReplicaFailure", status="true", namespace="shop", deployment="web", pod="exporter"}
        values: 1x5
      - series: kube_deployment_status_condition{condition="Available", status="true", namespace="shop", deployment="api"}
        values: 1x5
    alert_rule_test:
      - alertname: PodsNotCreated
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, deployment: web}
            exp_annotations:
              summary: Deployment shop/web cannot create its pods.
