apiVersion: 1
datasources:
  - name: Prometheus
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    jsonData:
      timeInterval: 10s  # The scrape interval.
