{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "deixis.metadata" (list . .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector: {{- include "deixis.workers" . | nindent 4 }}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        # The rules and dashboards tell deployments apart by it.
        - action: replace
          targetLabel: deployment
          replacement: {{ .Values.podMonitor.deployment | default (print .Release.Namespace "-" (include "deixis.name" .)) | quote }}
{{- end }}
