{{/*
What the workers' pods and the Job's share. The Job is a hook, which runs before any of the release's objects
exist. So the routing table is no ConfigMap, but an annotation mounted as a file; a change also restarts the workers.
*/}}

{{/* Takes the root and the component. */}}
{{- define "deixis.podMetadata" -}}
{{- $root := first . -}}
{{- $own := set (include "deixis.labels" $root | fromYaml) "app.kubernetes.io/component" (last .) -}}
labels: {{- merge $own $root.Values.podLabels | toYaml | nindent 2 }}
{{- $routes := ternary dict (dict "deixis/routes" $root.Values.routes) (empty $root.Values.routes) }}
{{- with merge $routes $root.Values.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "deixis.pod" -}}
enableServiceLinks: false  # Or a Service named deixis would add DEIXIS_ variables.
automountServiceAccountToken: false
{{- with .Values.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.affinity }}
affinity: {{- toYaml . | nindent 2 }}
{{- end }}
{{- $gpu := list (dict "key" "nvidia.com/gpu" "operator" "Exists" "effect" "NoSchedule") }}
{{- with concat .Values.tolerations (ternary $gpu list .Values.gpu.enabled) }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* Empty when there is no file to mount. */}}
{{- define "deixis.files" -}}
{{- range $server := list "kafka" "redis" }}
{{- range $file, $secret := (get $.Values $server).secrets }}
- secret:
    name: {{ quote $secret.name }}
    items: [{key: {{ quote $secret.key }}, path: {{ $server }}/{{ $file }}}]
{{- end }}
{{- end }}
{{- if .Values.routes }}
- downwardAPI:
    items: [{path: routes.toml, fieldRef: {fieldPath: "metadata.annotations['deixis/routes']"}}]
{{- end }}
{{- end }}

{{- define "deixis.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- with include "deixis.files" . }}
- name: files
  projected:
    defaultMode: 288  # 0440
    sources: {{- trim . | nindent 6 }}
{{- end }}
{{- end }}

{{- define "deixis.mounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if include "deixis.files" . }}
- {name: files, mountPath: /etc/deixis, readOnly: true}
{{- end }}
{{- end }}

{{- define "deixis.env" -}}
{{- range $name, $value := include "deixis.settings" . | fromYaml }}
- {name: {{ $name }}, value: {{ quote $value }}}
{{- end }}
{{- end }}

{{- define "deixis.container" -}}
{{- $tag := .Values.image.tag | default (print .Chart.AppVersion (ternary "-gpu" "" .Values.gpu.enabled)) -}}
image: {{ printf "%s:%s" .Values.image.repository $tag | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
