{{- if .Values.keda.enabled -}}
{{- $settings := include "deixis.settings" . | fromYaml -}}
{{- $prefix := ternary "" (print $settings.DEIXIS_NAMESPACE ".") (empty $settings.DEIXIS_NAMESPACE) -}}
{{- $kafka := .Values.kafka -}}
{{- $mechanisms := dict "SCRAM-SHA-512" "scram_sha512" "SCRAM-SHA-256" "scram_sha256" "PLAIN" "plaintext" -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "deixis.metadata" (list . dict) | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "deixis.name" . }}
  minReplicaCount: {{ int .Values.keda.minReplicas }}
  maxReplicaCount: {{ int .Values.keda.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Every change is a rebalance, and a rebalance makes a moment's lag.
        scaleUp:
          stabilizationWindowSeconds: 30
        scaleDown:
          stabilizationWindowSeconds: 600
          policies: [{type: Pods, value: 1, periodSeconds: 600}]
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: {{ join "," $kafka.brokers | quote }}
        consumerGroup: {{ print $prefix "deixis" | quote }}
        topic: {{ print $prefix ($settings.DEIXIS_UTTERANCES_TOPIC | default "asr.utterances") | quote }}
        lagThreshold: {{ int .Values.keda.lagThreshold | quote }}
        offsetResetPolicy: earliest  # Where a worker starts with no commit.
        version: 2.1.0  # The oldest protocol that Kafka 4 supports. KEDA's default is older.
        tls: {{ ternary "enable" "disable" (eq $settings.DEIXIS_KAFKA_TLS "true") }}
        {{- if $kafka.username }}
        sasl: {{ get $mechanisms $kafka.saslMechanism }}
        {{- end }}
      {{- if $kafka.secrets }}
      authenticationRef:
        name: {{ include "deixis.name" . }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {{- include "deixis.metadata" (list . dict) | nindent 2 }}
spec:
  secretTargetRef:
    {{- range $parameter, $secret := $kafka.secrets }}
    - {parameter: {{ $parameter }}, name: {{ quote $secret.name }}, key: {{ quote $secret.key }}}
    {{- end }}
  {{- if $kafka.username }}
  env:
    - {parameter: username, name: DEIXIS_KAFKA_USERNAME, containerName: worker}
  {{- end }}
      {{- end }}
{{- end }}
