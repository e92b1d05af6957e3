{{- $gpu := .Values.gpu.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "deixis.metadata" (list . dict) | nindent 2 }}
spec:
  {{- if not .Values.keda.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  selector: {{- include "deixis.workers" . | nindent 4 }}
  minReadySeconds: 10
  strategy:
    {{- /* There may be no spare card for a new pod until an old one has gone. */}}
    rollingUpdate: {maxSurge: {{ ternary 0 1 $gpu }}, maxUnavailable: {{ ternary 1 0 $gpu }}}
  template:
    metadata: {{- include "deixis.podMetadata" (list . "worker") | nindent 6 }}
    spec:
      {{- include "deixis.pod" . | nindent 6 }}
      {{- if and $gpu .Values.gpu.runtimeClassName }}
      runtimeClassName: {{ quote .Values.gpu.runtimeClassName }}
      {{- end }}
      # On SIGTERM a worker commits and leaves the group within 5 s. No requests come to it, so it needs no preStop.
      terminationGracePeriodSeconds: 15
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {{- include "deixis.workers" . | nindent 12 }}
      containers:
        - name: worker
          {{- include "deixis.container" . | nindent 10 }}
          env:
            {{- include "deixis.env" . | trim | nindent 12 }}
            - {name: DEIXIS_DEVICE, value: {{ ternary "cuda" "cpu" $gpu }}}
          ports:
            - {name: http, containerPort: 6066}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          {{- $resources := mergeOverwrite (deepCopy .Values.resources) (ternary .Values.gpu.resources dict $gpu) }}
          resources: {{- toYaml $resources | nindent 12 }}
          volumeMounts:
            {{- include "deixis.mounts" . | nindent 12 }}
            {{- if .Values.models }}
            - {name: models, mountPath: /models, readOnly: true}
            {{- end }}
      volumes:
        {{- include "deixis.volumes" . | nindent 8 }}
        {{- with .Values.models }}
        - name: models
          {{- toYaml . | nindent 10 }}
        {{- end }}
