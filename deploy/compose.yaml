# From the root of the checkout: docker compose --file deploy/compose.yaml up --build
# Ports are published on loopback only, since nothing here has a password of its own yet.
name: fairwatch

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  fairwatch:
    <<: *service
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    # The name is local: a registry's image of that name would be a stranger's.
    pull_policy: build
    read_only: true
    tmpfs: [/tmp]
    stop_grace_period: 20s
    ports: ["127.0.0.1:19740:19740"]
    volumes:
      - ./fairwatch.yaml:/etc/fairwatch/fairwatch.yaml:ro
      - state:/var/lib/fairwatch
      # Your model's logs:
      # - /var/log/model:/data:ro
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:19740/-/healthy')"]
      start_period: 1m

  prometheus:
    <<: *service
    image: prom/prometheus:v2.53.3
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --web.external-url=http://localhost:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://localhost:9093
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fairwatch.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  state:
  prometheus:
  alertmanager:
  grafana:
