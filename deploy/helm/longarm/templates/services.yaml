apiVersion: v1
kind: Service
metadata:
  name: {{ include "longarm.name" . }}-api
  labels: {{- include "longarm.labels" . | nindent 4 }}
spec:
  selector: {{- include "longarm.role" (list . "api") | nindent 4 }}
  ports:
    - {name: http, port: 7420, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "longarm.name" . }}-devices
  labels: {{- include "longarm.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.devices.annotations }}
spec:
  type: {{ .Values.devices.serviceType }}
  selector: {{- include "longarm.role" (list . "gateway") | nindent 4 }}
  ports:
    - name: tcp-devices
      port: {{ splitList ":" .Values.publicDeviceAddr | last }}
      targetPort: devices
{{- with .Values.ingress }}
{{- if .enabled }}
{{- $host := (urlParse $.Values.publicUrl).hostname }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "longarm.name" $ }}
  labels: {{- include "longarm.labels" $ | nindent 4 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tlsSecret }}
  tls:
    - {hosts: [{{ quote $host }}], secretName: {{ quote . }}}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "longarm.name" $ }}-api
                port: {name: http}
{{- end }}
{{- end }}
