{{/* Refuses what the schema cannot explain, or would quote a password in refusing. */}}
{{- define "deixis.check" -}}
{{- range $name, $_ := .Values.settings }}
  {{- if regexMatch "^DEIXIS_(BROKER$|KAFKA_|REDIS_|ROUTES$|DEVICE$)" $name }}
    {{- fail (printf "settings.%s is set by the chart: use kafka, redis, routes or gpu" $name) }}
  {{- end }}
{{- end }}
{{- if regexMatch "@|password=" .Values.redis.url }}
  {{- fail "redis.url must hold no credentials: use redis.username and redis.secrets.password" }}
{{- end }}
{{- if ne (empty .Values.kafka.username) (empty .Values.kafka.secrets.password) }}
  {{- fail "give both kafka.username and kafka.secrets.password, or neither" }}
{{- end }}
{{- if gt (int .Values.keda.minReplicas) (int .Values.keda.maxReplicas) }}
  {{- fail "keda.minReplicas must not be over keda.maxReplicas" }}
{{- end }}
{{- end }}

{{/* Settled here, so that KEDA and the workers cannot differ. */}}
{{- define "deixis.kafkaTls" -}}
{{- with .Values.kafka }}{{ ternary (not (empty .secrets)) .tls (kindIs "string" .tls) }}{{ end -}}
{{- end }}

{{/* Every variable that the workers and the Job share, as a map of strings. */}}
{{- define "deixis.settings" -}}
{{- include "deixis.check" . }}
{{- with .Values.kafka }}
DEIXIS_BROKER: {{ printf "kafka://%s" (join ";kafka://" .brokers) | quote }}
DEIXIS_KAFKA_TLS: {{ include "deixis.kafkaTls" $ | quote }}
{{- if .username }}
DEIXIS_KAFKA_USERNAME: {{ quote .username }}
DEIXIS_KAFKA_SASL_MECHANISM: {{ .saslMechanism }}
{{- end }}
{{- end }}
DEIXIS_REDIS_URL: {{ quote .Values.redis.url }}
{{- with .Values.redis.username }}
DEIXIS_REDIS_USERNAME: {{ quote . }}
{{- end }}
{{- with .Values.redis.sentinelUsername }}
DEIXIS_REDIS_SENTINEL_USERNAME: {{ quote . }}
{{- end }}
{{- range $server := list "kafka" "redis" }}
{{- range $file, $_ := (get $.Values $server).secrets }}
DEIXIS_{{ upper $server }}_{{ snakecase $file | upper }}_FILE: /etc/deixis/{{ $server }}/{{ $file }}
{{- end }}
{{- end }}
{{- if .Values.routes }}
DEIXIS_ROUTES: /etc/deixis/routes.toml
{{- end }}
{{- range $name, $value := .Values.settings }}
{{- /* As JSON, or a million would be 1e+06. */}}
{{ $name }}: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
{{- end }}
{{- end }}
