{{- define "longarm.name" -}}
{{ .Release.Name | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "longarm.labels" -}}
app.kubernetes.io/name: longarm
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes a list: the root context and a role. */}}
{{- define "longarm.role" -}}
{{ include "longarm.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* A value as a setting: strings as they are, numbers and lists as JSON. */}}
{{- define "longarm.setting" -}}
{{ kindIs "string" . | ternary . (toJson .) | quote }}
{{- end }}
