{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- range $role := list "api" "worker" "gateway" "watchdog" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "longarm.name" $ }}-{{ $role }}
  labels: {{- include "longarm.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "longarm.role" (list $ $role) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: {{ toJson $.Values.networkPolicy.egress }}
  ingress:
    - ports: [{port: 7420}]
      from:
        - podSelector:
            matchLabels: {{- include "longarm.labels" $ | nindent 14 }}
        {{- range $.Values.networkPolicy.metricsFrom }}
        - {{ toJson . }}
        {{- end }}
    {{- if eq $role "api" }}
    - ports: [{port: 7420}]
      from: {{ toJson $.Values.networkPolicy.apiFrom }}
    {{- else if eq $role "gateway" }}
    - ports: [{port: 7421}]
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
