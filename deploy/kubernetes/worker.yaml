apiVersion: apps/v1
kind: Deployment
metadata:
  name: tracegrade-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: tracegrade, role: worker}
  template:
    metadata:
      labels: {app: tracegrade, role: worker}
    spec:
      # Or the Service named tracegrade would set TRACEGRADE_PORT to a tcp:// address.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: tracegrade
          args: [serve, --role, worker]
          envFrom:
            - secretRef: {name: tracegrade}
          ports:
            - {name: http, containerPort: 4318}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 900 # a migration of a large store takes time
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
