{{- if .Values.prometheusRule.enabled -}}
{{- $groups := list -}}
{{- range $path, $_ := .Files.Glob "rules/*.yml" -}}
{{- $groups = concat $groups ($.Files.Get $path | fromYaml).groups -}}
{{- end -}}
{{- if not $groups }}{{ fail "the chart's link to deploy/prometheus/rules is broken: check out with symbolic links" }}{{ end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "deixis.metadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
