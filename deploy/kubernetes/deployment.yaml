apiVersion: apps/v1
kind: Deployment
metadata:
  name: writegate
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app: writegate
  template:
    metadata:
      labels:
        app: writegate
    spec:
      # The pre-stop delay, drainTimeout (60 s), and 15 s to store the last outcomes.
      terminationGracePeriodSeconds: 80
      # Kubernetes would otherwise set variables such as WRITEGATE_PORT for the Service of this name.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: writegate
          image: writegate
          args: [serve, --config, /etc/writegate/writegate.yaml]
          env:
            - name: WRITEGATE_STORE
              valueFrom:
                secretKeyRef: { name: writegate, key: store }
            - name: WRITEGATE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: { name: writegate, key: admin-token }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 9090 }
          # A pod stays in the Service while the store is down, because it still passes reads.
          readinessProbe:
            httpGet: { path: "/readyz?exclude=store", port: admin }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
          lifecycle:
            # The gateway stops accepting at SIGTERM, so the Service must have dropped it by then.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: { cpu: 500m, memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/writegate }
            - { name: large-bodies, mountPath: /tmp }
      volumes:
        - name: settings
          configMap: { name: writegate }
        - name: large-bodies
          emptyDir: { sizeLimit: 4Gi }
