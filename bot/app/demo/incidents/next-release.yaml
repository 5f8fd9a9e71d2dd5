apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector:
        pool: genral
      containers:
        - name: app
          image: shop.example/web:42
          resources:
            requests: {cpu: 500m, memory: 512Mi}
