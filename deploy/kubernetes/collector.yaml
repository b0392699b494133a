apiVersion: apps/v1
kind: Deployment
metadata:
  name: tracegrade-collector
spec:
  replicas: 2
  selector:
    matchLabels: {app: tracegrade, role: collector}
  template:
    metadata:
      labels: {app: tracegrade, role: collector}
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
        - name: collector
          image: tracegrade
          args: [serve, --role, collector]
          envFrom:
            - secretRef: {name: tracegrade}
          ports:
            - {name: http, containerPort: 4318}
            - {name: grpc, containerPort: 4317}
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
            requests: {cpu: "1", memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          lifecycle:
            preStop: # until the Service has stopped sending here
              exec: {command: [sleep, "5"]}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: tracegrade
spec:
  selector: {app: tracegrade, role: collector}
  ports:
    - {name: http, port: 4318, targetPort: http}
    - {name: grpc, port: 4317, targetPort: grpc, appProtocol: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tracegrade-collector
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: tracegrade, role: collector}
