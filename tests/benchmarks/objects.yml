---
# The templates of the simulated cluster's objects. objects.py replaces the placeholders, such as nnnnnnn.
pod:
  metadata:
    name: app-wwwwwww-6d4b9c7f85-ppppppp
    generateName: app-wwwwwww-6d4b9c7f85-
    namespace: team-sssssss
    labels:
      app: app-wwwwwww
      app.kubernetes.io/name: app-wwwwwww
      app.kubernetes.io/part-of: team-sssssss
      app.kubernetes.io/version: 4.12.7
      pod-template-hash: 6d4b9c7f85
    annotations:
      checksum/config: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
      prometheus.io/port: "9090"
      prometheus.io/scrape: "true"
    ownerReferences:
      - apiVersion: apps/v1
        kind: ReplicaSet
        name: app-wwwwwww-6d4b9c7f85
        uid: 0c7a51d2-5b1e-4f0a-9d3c-00000wwwwwww
        controller: true
  spec:
    nodeName: node-nnnnnnn
    securityContext: {runAsNonRoot: true, fsGroup: 2000}
    volumes:
      - name: config
        configMap: {name: app-wwwwwww}
      - name: kube-api-access
        projected:
          sources:
            - serviceAccountToken: {path: token, expirationSeconds: 3607}
            - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
    serviceAccountName: default
    containers:
      - name: main
        image: registry.invalid/team-sssssss/app-wwwwwww:4.12.7
        args: [--config=/etc/app/config.yaml, --listen=:8080]
        env:
          - {name: LOG_LEVEL, value: info}
          - {name: DATABASE_URL, value: "postgres://db.team-sssssss.svc.cluster.local:5432/app"}
          - {name: OTEL_SERVICE_NAME, value: app-wwwwwww}
          - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: PASSWORD, valueFrom: {secretKeyRef: {name: app-wwwwwww, key: password}}}
        ports: [{name: http, containerPort: 8080}]
        readinessProbe: {httpGet: {path: /ready, port: http}}
        livenessProbe: {httpGet: {path: /live, port: http}}
        resources: {requests: {cpu: 30m, memory: 77777Ki}, limits: {memory: 100Mi}}
        volumeMounts:
          - {name: config, mountPath: /etc/app}
          - {name: kube-api-access, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      - name: proxy
        image: registry.invalid/platform/proxy:1.31.2
        ports: [{name: metrics, containerPort: 9090}]
        resources: {requests: {cpu: 5m, memory: 64Mi}, limits: {memory: 100Mi}}

budget:
  metadata: {name: app-wwwwwww, namespace: team-sssssss}
  spec:
    maxUnavailable: 1
    selector: {matchLabels: {app: app-wwwwwww}}
  status: {observedGeneration: 1, disruptionsAllowed: 1, currentHealthy: 10, desiredHealthy: 9, expectedPods: 10}

# Merged into the pod's spec. Workloads use them round-robin.
variants:
  - {}
  - nodeSelector: {kubernetes.io/os: linux}
    tolerations: [{key: dedicated, value: batch, effect: NoSchedule}]
  - affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [zone-zzzzzzz]}]
  - topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
        labelSelector: {matchLabels: {app: app-wwwwwww}}
