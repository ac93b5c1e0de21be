{{- if .Values.autoscaling.enabled }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ include "longarm.name" . }}-worker
  labels: {{- include "longarm.labels" . | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ include "longarm.name" . }}-worker
  minReplicaCount: {{ .Values.worker.replicas }}
  maxReplicaCount: {{ .Values.autoscaling.maxReplicas }}
  triggers:
    - type: postgresql
      metadata:
        connectionFromEnv: LONGARM_DATABASE_URL
        # Running sessions count too, or workers would be removed as soon as they kept up.
        query: SELECT queued + running FROM worker_queue
        targetQueryValue: {{ .Values.autoscaling.sessionsPerWorker | quote }}
{{- end }}
