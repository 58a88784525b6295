apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: tailspan-manager
  namespace: tailspan-system
  labels:
    app.kubernetes.io/name: tailspan
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/component: metrics
      control-plane: controller-manager
  endpoints:
    - port: https
      scheme: https
      # The certificate is self-signed, so the scrape carries a token that is good for nothing but /metrics.
      tlsConfig:
        insecureSkipVerify: true
      authorization:
        credentials:
          name: tailspan-metrics-scraper
          key: token
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tailspan-metrics-scraper
  namespace: tailspan-system
  labels:
    app.kubernetes.io/name: tailspan
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: tailspan-metrics-scraper
  namespace: tailspan-system
  labels:
    app.kubernetes.io/name: tailspan
  annotations:
    kubernetes.io/service-account.name: tailspan-metrics-scraper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tailspan-metrics-scraper
  labels:
    app.kubernetes.io/name: tailspan
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tailspan-metrics-reader
subjects:
  - kind: ServiceAccount
    name: tailspan-metrics-scraper
    namespace: tailspan-system
