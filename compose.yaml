# Prefect and MLflow on PostgreSQL, and a worker that trains. See docs/guides/container.md.
# `make image` builds the images, and `make .env` writes the passwords that this file asks for.
name: rlyard

x-unattended: &unattended
  restart: unless-stopped
  logging: {driver: json-file, options: {max-size: 10m, max-file: "3"}}

x-server: &server
  <<: *unattended
  image: ${RLYARD_IMAGE:-rlyard}:servers
  pull_policy: never
  init: true
  networks: [default, database]
  depends_on:
    postgres: {condition: service_healthy}

x-rlyard: &rlyard
  <<: *unattended
  image: ${RLYARD_IMAGE:-rlyard}:gpu
  pull_policy: never
  shm_size: 2g

x-trains: &trains
  extends:
    file: container/devices.yaml
    service: ${RLYARD_DEVICE:-gpu}

x-quiet: &quiet
  DO_NOT_TRACK: "1"
  MLFLOW_DISABLE_TELEMETRY: "true"
  PREFECT_SERVER_ANALYTICS_ENABLED: "false"

x-passwords:
  - &prefect-password ${PREFECT_API_AUTH_STRING:?type make .env to generate it}
  - &mlflow-password ${MLFLOW_TRACKING_PASSWORD:?type make .env to generate it}

x-ray-token: &ray-token
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?type make .env to generate it}

x-servers-addresses: &servers-addresses
  MLFLOW_TRACKING_URI: http://mlflow:5000
  MLFLOW_TRACKING_USERNAME: rlyard
  MLFLOW_TRACKING_PASSWORD: *mlflow-password
  PREFECT_API_URL: http://prefect:4200/api
  PREFECT_API_AUTH_STRING: *prefect-password
  # Links are for your browser, which knows the servers by other names.
  PREFECT_UI_URL: http://127.0.0.1:${PREFECT_PORT:-4200}
  RLYARD_MLFLOW_UI: http://127.0.0.1:${MLFLOW_PORT:-5000}

# The worker gets these from .env or your shell, if they are set there.
x-optional: &optional
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:
  MLFLOW_EXPERIMENT_NAME:

x-patience: &patience
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 5m

x-worker: &worker
  <<: *rlyard
  command: rlyard worker --health-check
  volumes: ["${WORKSPACE:-.}:/workspace"]
  stop_grace_period: 1m
  depends_on:
    prefect: {condition: service_healthy}
    mlflow: {condition: service_healthy}
  healthcheck:
    <<: *patience
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/health"]

services:
  postgres:
    <<: *unattended
    image: ${POSTGRES_IMAGE:-postgres:17}
    environment:
      POSTGRES_USER: rlyard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?type make .env to generate it}
      POSTGRES_DB: prefect
    configs:
      - {source: databases, target: /docker-entrypoint-initdb.d/databases.sql}
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [database]
    healthcheck:
      <<: *patience
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, rlyard, --dbname, mlflow]

  prefect:
    <<: *server
    command: prefect server start --host 0.0.0.0
    environment:
      <<: *quiet
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://rlyard:${POSTGRES_PASSWORD}@postgres/prefect
      PREFECT_HOME: /var/lib/rlyard
      # A deployment can run shell commands, so Prefect needs a password and no other web origin.
      PREFECT_SERVER_API_AUTH_STRING: *prefect-password
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:${PREFECT_PORT:-4200}
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/ui
    volumes: [prefect:/var/lib/rlyard]
    ports: ["127.0.0.1:${PREFECT_PORT:-4200}:4200"]
    healthcheck:
      <<: *patience
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:4200/api/ready"]

  mlflow:
    <<: *server
    command: >-
      start-mlflow --host 0.0.0.0 --workers 1 --artifacts-destination /var/lib/rlyard
      --allowed-hosts mlflow:5000,127.0.0.1:*,localhost:*
    environment:
      <<: *quiet
      MLFLOW_AUTH_ADMIN_USERNAME: rlyard
      MLFLOW_AUTH_ADMIN_PASSWORD: *mlflow-password
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://rlyard:${POSTGRES_PASSWORD}@postgres/mlflow
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes: [artifacts:/var/lib/rlyard]
    ports: ["127.0.0.1:${MLFLOW_PORT:-5000}:5000"]
    healthcheck:
      <<: *patience
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:5000/health"]

  worker:
    <<: [*trains, *worker]
    profiles: [""]  # Compose starts this service only when no profile is named.
    environment:
      <<: [*quiet, *servers-addresses, *optional]

  # With `--profile cluster`, these three take the place of `worker`. Only the nodes train.
  cluster-worker:
    <<: *worker
    profiles: [cluster]
    environment:
      <<: [*quiet, *servers-addresses, *optional, *ray-token]
      RLYARD_RAY: head:6379
    networks: [default, cluster]
    depends_on:
      prefect: {condition: service_healthy}
      mlflow: {condition: service_healthy}
      node: {condition: service_started}

  head:
    <<: *rlyard
    profiles: [cluster]
    command: rlyard node head:6379 --head
    environment: *ray-token
    networks: [cluster]
    healthcheck:
      <<: *patience
      test: [CMD, bash, -c, "</dev/tcp/head/6379"]

  node:
    <<: [*trains, *rlyard]
    profiles: [cluster]
    command: rlyard node head:6379 --cpus ${NODE_CPUS:-1}
    scale: ${NODES:-2}
    environment: *ray-token
    networks: [cluster]
    depends_on:
      head: {condition: service_healthy}

configs:
  databases:
    content: CREATE DATABASE mlflow;

networks:
  database: {internal: true}
  cluster:

volumes:
  postgres:
  prefect:
  artifacts:
