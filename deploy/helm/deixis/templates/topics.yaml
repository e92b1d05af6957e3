{{- if .Values.createTopics -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "deixis.name" . }}-topics
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "deixis.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    # One that fails is kept for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata: {{- include "deixis.podMetadata" (list . "topics") | nindent 6 }}
    spec:
      {{- include "deixis.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: topics
          {{- include "deixis.container" . | nindent 10 }}
          command: [deixis, topics, create]
          env: {{- include "deixis.env" . | trim | nindent 12 }}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
          volumeMounts: {{- include "deixis.mounts" . | nindent 12 }}
      volumes: {{- include "deixis.volumes" . | nindent 8 }}
{{- end }}
