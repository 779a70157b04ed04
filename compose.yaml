# Prefect and MLflow on PostgreSQL, and a GPU worker. See docs/guides/container.md.
name: rlyard

x-rlyard: &rlyard
  image: rlyard:gpu
  pull_policy: never
  init: true
  restart: unless-stopped

x-quiet: &quiet
  DO_NOT_TRACK: "1"
  MLFLOW_DISABLE_TELEMETRY: "true"
  PREFECT_SERVER_ANALYTICS_ENABLED: "false"

# A deployment can run shell commands, so Prefect asks for this. `make .env` generates it.
x-password: &password ${PREFECT_API_AUTH_STRING:-rlyard:${POSTGRES_PASSWORD}}

x-patience: &patience
  interval: 10s
  timeout: 5s
  retries: 6
  start_period: 2m

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: rlyard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?type make .env to generate one}
      POSTGRES_DB: prefect
    configs:
      - {source: databases, target: /docker-entrypoint-initdb.d/databases.sql}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      <<: *patience
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, rlyard, --dbname, mlflow]

  prefect:
    <<: *rlyard
    command: prefect server start --host 0.0.0.0
    environment:
      <<: *quiet
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://rlyard:${POSTGRES_PASSWORD}@postgres/prefect
      PREFECT_HOME: /var/lib/rlyard
      PREFECT_SERVER_API_AUTH_STRING: *password
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/ui
    volumes: [prefect:/var/lib/rlyard]
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]

  mlflow:
    <<: *rlyard
    command: >-
      mlflow server --host 0.0.0.0 --workers 2 --artifacts-destination /var/lib/rlyard
      --allowed-hosts mlflow:5000,127.0.0.1:5000,localhost:5000
    environment:
      <<: *quiet
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://rlyard:${POSTGRES_PASSWORD}@postgres/mlflow
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes: [artifacts:/var/lib/rlyard]
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]

  worker:
    <<: *rlyard
    # The first command makes the pool. `prefect work-pool create` would ask GitHub for its types.
    command:
      - sh
      - -c
      - >-
        prefect worker start --pool rlyard-process --type process --run-once
        && prefect --no-prompt deploy --name nightly --name on-demand
        && exec prefect worker start --pool rlyard-process --with-healthcheck
    environment:
      <<: *quiet
      MLFLOW_TRACKING_URI: http://mlflow:5000
      PREFECT_API_AUTH_STRING: *password
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_WORKER_ENABLE_CANCELLATION: "true"
    volumes: ["${WORKSPACE:-.}:/workspace"]
    shm_size: 2g
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
    depends_on:
      prefect: {condition: service_healthy}
      mlflow: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/health')"]

configs:
  databases:
    content: CREATE DATABASE mlflow;

volumes:
  postgres:
  prefect:
  artifacts:
