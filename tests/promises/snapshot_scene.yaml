# One object at least of every kind that a snapshot holds, and the stages, causes and managers
# that tests/scheduler/cases lacks. record.py adds the nodes, the workloads and the pods.
- {apiVersion: v1, kind: LimitRange, metadata: {name: sizes, namespace: shop}, spec: {limits: [
    {type: Container, min: {memory: 1Mi}, max: {memory: 8Gi}, default: {memory: 128Mi},
     defaultRequest: {memory: 64Mi}, maxLimitRequestRatio: {memory: 4}}]}}
- {apiVersion: v1, kind: ResourceQuota, metadata: {name: pods, namespace: shop}, spec: {
    hard: {pods: 50}, scopes: [NotTerminating],
    scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}}}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: sandboxed}, handler: runsc,
   overhead: {podFixed: {cpu: 10m}},
   scheduling: {nodeSelector: {kubernetes.io/os: linux}, tolerations: [{key: sandbox, operator: Exists}]}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100,
   preemptionPolicy: Never}
- {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web, namespace: shop},
   spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5}}
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disk.example.com},
   spec: {storageCapacity: true, attachRequired: false}}
- {apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: a},
   spec: {drivers: [{name: disk.example.com, nodeID: a, allocatable: {count: 1}}]}}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: late},
   provisioner: disk.example.com, volumeBindingMode: WaitForFirstConsumer,
   allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [east]}]}]}
- {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: east, namespace: shop},
   storageClassName: late, capacity: 100Gi, maximumVolumeSize: 10Gi,
   nodeTopology: {matchLabels: {topology.kubernetes.io/zone: east}}}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: old}, spec: {
    capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: late,
    csi: {driver: disk.example.com, volumeHandle: old},
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [
      {key: topology.kubernetes.io/zone, operator: In, values: [east]}]}]}}}}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: old},
   spec: {attacher: disk.example.com, nodeName: a, source: {persistentVolumeName: old}}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: shop}, spec: {
    storageClassName: late, accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}}
- {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: fpga}, spec: {}}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: gpu, namespace: shop},
   spec: {devices: {requests: [{name: one, exactly: {deviceClassName: gpu}}]}}}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: fpga, namespace: shop},
   spec: {devices: {requests: [{name: one, exactly: {deviceClassName: fpga}}]}}}
- {apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: web, namespace: shop},
   spec: {source: {repoURL: "https://git.example/shop", path: web}},
   status: {resources: [{kind: Deployment, namespace: shop, name: web}]}}
- {apiVersion: batch/v1, kind: Job, metadata: {name: report, namespace: shop}, spec: {completions: 1, template: {
    metadata: {labels: {app: report}},
    spec: {
      restartPolicy: Never, priorityClassName: high, runtimeClassName: sandboxed,
      imagePullSecrets: [{name: registry}],
      tolerations: [{key: team, value: ml, effect: NoSchedule}],
      initContainers: [{name: proxy, image: registry.example/proxy:1, restartPolicy: Always}],
      containers: [{name: app, image: registry.example/app:1, ports: [{containerPort: 80, hostPort: 8080}],
                    envFrom: [{configMapRef: {name: flags}}],
                    env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: keys, key: token}}}]}],
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: keys, secret: {secretName: keys}}],
      topologySpreadConstraints: [{maxSkew: 2, minDomains: 2, topologyKey: topology.kubernetes.io/zone,
                                   whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor,
                                   labelSelector: {matchLabels: {app: report}}}],
      affinity: {
        nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
          {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [east]}]}]}},
        podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
          {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: web}}, namespaces: [shop]}]},
        podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
          {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cart}}, namespaceSelector: {}}]}}}}}}
