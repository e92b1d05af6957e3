"""`deixis report`: the monitor's figures, for people without Grafana."""
