apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "whypending.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "whypending.labels" . | nindent 4 }}
{{- include "whypending.grant" (dict "root" . "purpose" "read" "rules" "whypending.rules.read") }}
{{- include "whypending.grant" (dict "root" . "purpose" "state" "rules" "whypending.rules.state" "namespace" .Release.Namespace) }}
{{- range .Values.rollback.namespaces }}
{{- include "whypending.grant" (dict "root" $ "purpose" "rollback" "rules" "whypending.rules.rollback" "namespace" .) }}
{{- end }}
{{- range .Values.rollback.fluxNamespaces }}
{{- include "whypending.grant" (dict "root" $ "purpose" "flux" "rules" "whypending.rules.flux" "namespace" .) }}
{{- end }}
