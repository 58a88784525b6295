{{- $scraper := print (include "tailspan.prefix" .) "-metrics-scraper" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "tailspan.metadata" (list . "metrics-service") | nindent 2 }}
    app.kubernetes.io/component: metrics
    control-plane: controller-manager
spec:
  selector:
    control-plane: controller-manager
  ports:
    - name: https
      port: 8443
      targetPort: metrics
{{- if .Values.prometheus.enabled }}
{{- range $file := list "monitor" "rules" }}
{{- range include "tailspan.read" (list $ (printf "components/prometheus/%s.yaml" $file)) | fromJsonArray }}
{{- if eq .kind "ServiceMonitor" }}
{{- range .spec.endpoints }}{{ $_ := set .authorization.credentials "name" $scraper }}{{ end }}
{{- else if eq .kind "Secret" }}
{{- $_ := set .metadata.annotations "kubernetes.io/service-account.name" $scraper }}
{{- end }}
{{- if hasPrefix "monitoring.coreos.com/" .apiVersion }}
{{- $_ := merge .metadata.labels $.Values.prometheus.labels }}
{{- end }}
{{- include "tailspan.adopt" (list $ .) }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tailspan.metadata" (list . "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  tailspan.json: {{ .Files.Get "files/components/prometheus/dashboard.json" | toJson }}
{{- end }}
