# prometheus --config.file deploy/prometheus/prometheus.yml
global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - rules/*.yml

scrape_configs:
  - job_name: deixis
    static_configs:
      # Every worker's --web-port. Where one Prometheus watches several namespaces, give each
      # namespace's targets a `deployment` label of their own.
      - targets: [localhost:6066]
