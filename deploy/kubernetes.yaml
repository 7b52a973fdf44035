# Three nodes. First make the secret, and put an ingress with TLS in front of the service:
#   kubectl create secret generic trunkline --from-literal=TRUNKLINE_SECRET="$(openssl rand -hex 32)" \
#     --from-literal=TRUNKLINE_TOKEN="$(openssl rand -hex 32)" \
#     --from-literal=TRUNKLINE_ADMIN_TOKEN="$(openssl rand -hex 32)" --from-literal=DATABASE_URL=postgres://...
apiVersion: v1
kind: ConfigMap
metadata:
  name: trunkline
data:
  mcp.json: |
    {
      "mcpServers": { "docs": { "url": "https://docs.example.com/mcp" } },
      "trunkline": { "store": "${DATABASE_URL}" }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trunkline
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: trunkline }
  template:
    metadata:
      labels: { app: trunkline }
    spec:
      # The notice, 30 s for calls, and the time to stop the servers.
      terminationGracePeriodSeconds: 55
      automountServiceAccountToken: false
      # Kubernetes would set TRUNKLINE_* variables of its own for the service below.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: trunkline
          image: trunkline:0.3.0
          args:
            - serve
            - /etc/trunkline/mcp.json
            - --listen=0.0.0.0:8080
            - --peer-listen=0.0.0.0:8081
            - --peer-address=$(POD_IP):8081
            - --public-url=https://mcp.example.com
            - --behind-tls-proxy
            - --drain-notice=10
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
          envFrom:
            - secretRef: { name: trunkline }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: peers, containerPort: 8081 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/trunkline, readOnly: true }
            - { name: home, mountPath: /var/lib/trunkline }
      volumes:
        - name: config
          configMap: { name: trunkline }
        - name: home
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: trunkline
spec:
  selector: { app: trunkline }
  ports:
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: trunkline
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: trunkline }
