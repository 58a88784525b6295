# Has the Prometheus Operator scrape the manager and load the alert rules, and offers the dashboard to Grafana's sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - monitor.yaml
  - rules.yaml
configMapGenerator:
  - name: tailspan-dashboard
    namespace: tailspan-system
    files:
      - tailspan.json=dashboard.json
    options:
      disableNameSuffixHash: true
      labels:
        app.kubernetes.io/name: tailspan
        grafana_dashboard: "1"
configurations:
  - kustomizeconfig.yaml
