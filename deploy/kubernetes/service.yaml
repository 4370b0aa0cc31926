# The admin port is left out. Reach it with kubectl port-forward, and let Prometheus scrape the pods.
apiVersion: v1
kind: Service
metadata:
  name: writegate
spec:
  selector:
    app: writegate
  ports:
    - { name: http, port: 80, targetPort: http }
