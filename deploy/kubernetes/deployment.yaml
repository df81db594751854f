apiVersion: apps/v1
kind: Deployment
metadata:
  name: logitserve
  labels: {app.kubernetes.io/name: logitserve}
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels: {app.kubernetes.io/name: logitserve}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: logitserve}
    spec:
      automountServiceAccountToken: false
      # Otherwise the Service of the same name would set LOGITSERVE_PORT to a URL.
      enableServiceLinks: false
      # 5 s of draining, up to 20 s for requests in flight, up to 20 s for the prediction log, and a margin.
      terminationGracePeriodSeconds: 50
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: logitserve}
      containers:
        - name: logitserve
          image: logitserve:0.3.0 # Built from the Dockerfile, with your models. Name your registry here.
          ports:
            - {name: http, containerPort: 8000}
          env:
            - {name: LOGITSERVE_DRAIN_SECONDS, value: "5"}
            - name: LOGITSERVE_API_KEYS
              valueFrom:
                secretKeyRef: {name: logitserve, key: api-keys}
            - name: LOGITSERVE_ADMIN_KEYS
              valueFrom:
                secretKeyRef: {name: logitserve, key: admin-keys, optional: true}
          startupProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {cpu: "1", memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
