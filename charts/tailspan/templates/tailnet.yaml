{{- $secret := include "tailspan.credentials" . }}
{{- $own := print (include "tailspan.prefix" .) "-oauth" }}
{{- if and .Release.IsUpgrade (not .Values.oauth.clientId) (has $secret (list "" $own)) }}
{{- if lookup "v1" "Secret" .Release.Namespace $own | dig "metadata" "annotations" "meta.helm.sh/release-name" "" }}
{{- fail (printf "this upgrade would delete the credentials in Secret %s; give the oauth values again, or add --reset-then-reuse-values" $own) }}
{{- end }}
{{- end }}
{{- if .Values.oauth.clientId }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "tailspan.metadata" (list . "oauth") | nindent 2 }}
  {{- if .Values.uninstall.retain }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
data:
  client_id: {{ b64enc .Values.oauth.clientId | quote }}
  {{- with .Values.oauth.clientSecret }}
  client_secret: {{ b64enc . | quote }}
  {{- end }}
  {{- with .Values.oauth.audience }}
  audience: {{ b64enc . | quote }}
  {{- end }}
{{- end }}

{{- /* A Job applies the Tailnet, because its CRD and its webhook are part of this same release. */}}
{{- if $secret }}
{{- $spec := merge (dict "credentials" (dict "secretName" $secret)) (pick .Values.tailnet "loginURL" "defaultTags" "disableLogUpload") }}
{{- $args := list "apply-tailnet" (print "--spec=" (toJson $spec | replace "$" "$$")) (printf "--wait=%t" .Values.tailnet.wait) (printf "--timeout=%ds" (int .Values.tailnet.timeoutSeconds)) }}
{{- $rule := dict "apiGroups" (list "config.tailspan.dev") "resources" (list "tailnets") "resourceNames" (list "default") "verbs" (list "get" "create" "patch") }}
{{- include "tailspan.hook" (dict "root" . "name" "tailnet" "on" "post-install,post-upgrade,post-rollback" "args" $args "clusterRules" (list $rule)) }}
{{- end }}
