image:
  repository: deixis  # Build deploy/Dockerfile, and push it to your own registry.
  tag: ""  # By default the chart's appVersion, followed by -gpu when gpu.enabled.
  pullPolicy: IfNotPresent
  pullSecrets: []  # Names.

replicas: 2  # Unused when keda.enabled.

kafka:
  brokers: [kafka.default.svc:9092]  # With their namespace, since KEDA connects from its own.
  tls: auto  # true, false, or auto for TLS once there is a username or any of the secrets.
  username: ""
  saslMechanism: SCRAM-SHA-512  # Or SCRAM-SHA-256 or PLAIN.
  # Any of password, ca, cert, key and keyPassword, each in an existing Secret:
  #   password: {name: kafka-user, key: password}
  secrets: {}

redis:
  url: redis://redis.default.svc:6379/0  # With no credentials. rediss:// for TLS.
  username: ""
  sentinelUsername: ""
  secrets: {}  # Any of password, sentinelPassword, ca, cert and key.

# Any other settings, such as DEIXIS_NAMESPACE, DEIXIS_PARTITIONS or DEIXIS_MODEL.
settings: {}

# The routing table, as TOML: `--set-file routes=routes.toml`. By default the package's own.
routes: ""

# A volume of bundles, mounted read-only at /models on every worker: `persistentVolumeClaim: {claimName: models}`.
models: {}

# Runs `deixis topics create` before each install and upgrade.
createTopics: true

# A worker uses about one core, and under 1 GB on a CPU.
resources:
  requests: {cpu: 1, memory: 1Gi}
  limits: {memory: 1536Mi}

gpu:
  enabled: false
  runtimeClassName: ""
  resources:  # Merged over those above.
    requests: {memory: 3Gi}
    limits: {memory: 4Gi, nvidia.com/gpu: 1}

keda:
  enabled: false
  minReplicas: 2
  maxReplicas: 12  # KEDA also stops at the number of partitions.
  # Uncommitted utterances for each worker. Workers commit once a second, so keep it over half a second's worth.
  lagThreshold: 5000

# These two need the Prometheus Operator. `labels` are for your Prometheus's selectors.
podMonitor:
  enabled: false
  labels: {}
  interval: 10s
  deployment: ""  # The series' `deployment` label. By default <namespace>-<name>.
prometheusRule:
  enabled: false  # The rules cover every deployment, so enable them in one release for each Prometheus.
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}

serviceAccountName: ""  # An existing one. No token is mounted.
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
