# Merge the child route and the receiver into your own configuration.
route:
  receiver: default
  routes:
    # Put this first. Alerts that match a child route skip the top receiver, so end your routes
    # with one that matches everything, as here.
    - receiver: whypending
      continue: true
      matchers:
        - alertname =~ "PodPending|PodsNotCreated|KubePodNotReady|KubeContainerWaiting|KubeJobNotCompleted|Kube(Deployment|StatefulSet|DaemonSet)(ReplicasMismatch|RolloutStuck|UpdateNotRolledOut|NotScheduled)"
      group_by: [cluster, namespace]
      group_wait: 10s
      group_interval: 1m
    - receiver: default

receivers:
  - name: default
  - name: whypending
    webhook_configs:
      - url: http://whypending.whypending.svc:8080/alertmanager
        # The bot sees recovery in the cluster itself.
        send_resolved: false
        http_config:
          authorization:
            # Holds the value of WHYPENDING_ALERT_TOKEN.
            credentials_file: /etc/alertmanager/secrets/whypending/token
