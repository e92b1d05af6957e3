{{- if .Values.dashboards.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "deixis.metadata" (list . .Values.dashboards.labels) | nindent 2 }}
data:
  {{- /* The sidecar puts every ConfigMap's files in one folder, hence the prefix. */}}
  {{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
  deixis-{{ base $path }}: {{ $.Files.Get $path | fromJson | toJson | quote }}
  {{- else }}
  {{- fail "the chart's link to deploy/grafana/dashboards is broken: check out with symbolic links" }}
  {{- end }}
{{- end }}
