apiVersion: v1
kind: Service
metadata:
  name: logitserve
spec:
  selector: {app.kubernetes.io/name: logitserve}
  ports:
    - {name: http, port: 80, targetPort: http}
