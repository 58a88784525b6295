{{- $prefix := include "tailspan.prefix" . }}
{{- range $configuration := include "tailspan.read" (list . "webhooks.yaml") | fromJsonArray }}
{{- if $.Values.certManager.enabled }}
{{- $_ := set .metadata "annotations" (dict "cert-manager.io/inject-ca-from" (printf "%s/%s-webhook" $.Release.Namespace $prefix)) }}
{{- end }}
{{- with $.Values.watchNamespaces }}
{{- $watched := dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" (append . $.Release.Namespace | uniq) }}
{{- /* Those that fail open are for Kubernetes' own kinds, which another controller may serve in the other namespaces. */}}
{{- range $configuration.webhooks }}
{{- if eq .failurePolicy "Ignore" }}{{ $_ := set . "namespaceSelector" (dict "matchExpressions" (list $watched)) }}{{ end }}
{{- end }}
{{- end }}
{{- include "tailspan.adopt" (list $ .) }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tailspan.metadata" (list . "webhook-service") | nindent 2 }}
    control-plane: controller-manager
spec:
  selector:
    control-plane: controller-manager
  ports:
    - name: https
      port: 443
      targetPort: webhook-server
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "tailspan.metadata" (list . "webhook-cert") | nindent 2 }}
{{- if .Values.certManager.enabled }}
{{- range include "tailspan.read" (list . "components/cert-manager/certificate.yaml") | fromJsonArray }}
{{- if eq .kind "Certificate" }}
{{- $_ := set .spec "secretName" (print $prefix "-webhook-cert") }}
{{- $_ := set .spec "dnsNames" (list (printf "%s-webhook-service.%s.svc" $prefix $.Release.Namespace)) }}
{{- $_ := set .spec.issuerRef "name" (print $prefix "-webhook") }}
{{- end }}
{{- include "tailspan.adopt" (list $ .) }}
{{- end }}
{{- end }}
