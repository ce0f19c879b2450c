apiVersion: 1
providers:
  - name: fairwatch
    type: file
    # Grafana polls at any interval over 10 s; a bind mount may not pass on file events.
    updateIntervalSeconds: 30
    options:
      path: /etc/grafana/dashboards
