{{/* Short enough for the suffixes that the Job and KEDA add. */}}
{{- define "deixis.name" -}}
{{- $name := ternary .Release.Name (printf "%s-deixis" .Release.Name) (contains "deixis" .Release.Name) -}}
{{- if gt (len $name) 52 }}{{ $name = printf "%s-%s" (trunc 43 $name) (sha256sum $name | trunc 8) }}{{ end -}}
{{- $name -}}
{{- end }}

{{- define "deixis.labels" -}}
app.kubernetes.io/name: deixis
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root, and any further labels. */}}
{{- define "deixis.metadata" -}}
{{- $root := first . -}}
name: {{ include "deixis.name" $root }}
namespace: {{ $root.Release.Namespace | quote }}
labels: {{- merge (include "deixis.labels" $root | fromYaml) (last .) | toYaml | nindent 2 }}
{{- end }}

{{- define "deixis.workers" -}}
matchLabels:
  app.kubernetes.io/name: deixis
  app.kubernetes.io/instance: {{ .Release.Name | quote }}
  app.kubernetes.io/component: worker
{{- end }}
