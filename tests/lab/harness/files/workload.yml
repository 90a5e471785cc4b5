---
# The reference workload: two probed web pods for each worker, their PodDisruptionBudget, and a DaemonSet.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 12
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: main
          image: rig.invalid/busybox:1
          imagePullPolicy: Never
          resources:
            requests:
              cpu: 200m
              memory: 64Mi
            limits:
              memory: 100Mi
          readinessProbe:
            exec:
              command: [/bin/sh, -c, "true"]
            initialDelaySeconds: 2
            periodSeconds: 5
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: web
spec:
  maxUnavailable: 2
  selector:
    matchLabels:
      app: web
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
spec:
  selector:
    matchLabels:
      app: agent
  template:
    metadata:
      labels:
        app: agent
    spec:
      containers:
        - name: main
          image: rig.invalid/busybox:1
          imagePullPolicy: Never
          resources:
            requests:
              cpu: 50m
              memory: 32Mi
