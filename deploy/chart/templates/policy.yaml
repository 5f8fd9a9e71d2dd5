{{- if and (.Values.policy | default dict).never (not .Values.rbacOnly) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "whypending.name" . }}-policy
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "whypending.labels" . | nindent 4 }}
data:
  policy.yaml: {{ toYaml .Values.policy | quote }}
{{- end }}
