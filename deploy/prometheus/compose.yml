# For compose.yaml, where the service's name resolves to every worker.
global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - rules/*.yml

scrape_configs:
  - job_name: deixis
    dns_sd_configs:
      - {names: [worker], type: A, port: 6066, refresh_interval: 10s}
