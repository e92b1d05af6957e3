apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "deixis.metadata" (list . dict) | nindent 2 }}
spec:
  maxUnavailable: 1
  # While Kafka is away no worker is ready, and that must not stop a node from draining.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {{- include "deixis.workers" . | nindent 4 }}
