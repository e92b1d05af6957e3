# A stack to try things on, with no passwords or TLS: docker compose -f deploy/compose.yaml up --build
name: deixis

x-deixis: &deixis
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    DEIXIS_BROKER: kafka://kafka:19092
    DEIXIS_REDIS_URL: redis://redis:6379/0
    DEIXIS_SAMPLE_RATE: "0.05"  # So that F1 shows within a minute or two.

services:
  kafka:
    image: apache/kafka:4.3.2
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      start_period: 60s

  redis:
    image: redis:8-alpine
    command: [redis-server, --save, "", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  topics:
    <<: *deixis
    command: [deixis, topics, create]
    healthcheck: {disable: true}
    depends_on:
      kafka: {condition: service_healthy}

  worker:
    <<: *deixis
    deploy: {replicas: 2}
    restart: unless-stopped
    volumes: ["${MODELS:-../models/starter}:/models:ro"]  # Bundles, for `deixis rollout`.
    depends_on:
      topics: {condition: service_completed_successfully}
      redis: {condition: service_healthy}

  traffic:
    <<: *deixis
    command: [deixis, simulate, --send, --drift]
    healthcheck: {disable: true}
    depends_on:
      worker: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus/compose.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/rules:/etc/prometheus/rules:ro

  grafana:
    image: grafana/grafana:12.3.1
    ports: ["127.0.0.1:3000:3000"]
    environment:
      PROMETHEUS_URL: http://prometheus:9090
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/service-health.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]

volumes:
  kafka:
