apiVersion: 1
providers:
  - name: deixis
    folder: deixis
    type: file
    options:
      path: /etc/grafana/dashboards  # Put deploy/grafana/dashboards here.
