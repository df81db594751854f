x-container: &container
  build: .
  image: logitserve
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  api:
    <<: *container
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["./models:/srv/models:ro"]
    environment:
      # The mount and the published port above fix the store, the host and the port.
      - LOGITSERVE_MODELS=/srv/models
      # The port is published on loopback, where a web page could reach it under any name by DNS rebinding.
      - LOGITSERVE_ALLOWED_HOSTS=${LOGITSERVE_ALLOWED_HOSTS:-localhost}
      # A name without a value is passed on only if it is set.
      - LOGITSERVE_ADMIN_KEYS
      - LOGITSERVE_API_KEYS
      - LOGITSERVE_BODY_SECONDS
      - LOGITSERVE_CORS_ORIGINS
      - LOGITSERVE_DEFAULT_MODEL
      - LOGITSERVE_DRAIN_SECONDS
      - LOGITSERVE_HEADER_SECONDS
      - LOGITSERVE_KEEP_ALIVE_SECONDS
      - LOGITSERVE_LOG_LEVEL
      - LOGITSERVE_LOG_REQUESTS
      - LOGITSERVE_MAX_BATCH_BYTES
      - LOGITSERVE_MAX_ROW_BYTES
      - LOGITSERVE_MAX_ROWS
      - LOGITSERVE_MAX_WAITING
      - LOGITSERVE_PREDICTION_LOG
      - LOGITSERVE_PREDICTION_LOG_BUFFER_BYTES
      - LOGITSERVE_PREDICTION_LOG_OVERFLOW
      - LOGITSERVE_PREDICTION_LOG_RETENTION_DAYS
      - LOGITSERVE_ROOT_PATH
      - LOGITSERVE_WORKERS
      - OTEL_EXPORTER_OTLP_ENDPOINT
      - OTEL_EXPORTER_OTLP_HEADERS
      - OTEL_EXPORTER_OTLP_TRACES_ENDPOINT
      - OTEL_RESOURCE_ATTRIBUTES
      - OTEL_SERVICE_NAME
      - OTEL_TRACES_SAMPLER
      - OTEL_TRACES_SAMPLER_ARG
    stop_grace_period: 45s
    restart: unless-stopped

  # export POSTGRES_PASSWORD=$(openssl rand -hex 24)
  # export LOGITSERVE_PREDICTION_LOG=postgresql://logitserve:$POSTGRES_PASSWORD@postgres/logitserve
  # docker compose --profile prediction-log up --detach
  postgres:
    image: postgres:18
    profiles: [prediction-log]
    environment:
      - POSTGRES_USER=logitserve
      - POSTGRES_PASSWORD
    volumes: ["prediction-log:/var/lib/postgresql"]
    restart: unless-stopped

  # docker compose run --rm --user "$(id -u):$(id -g)" train NAME --data data/FILE --target COLUMN
  train:
    <<: *container
    profiles: [train]
    entrypoint: [logitserve, train]
    command: [--help]
    user: "1000:1000" # The usual first user of a host. With --user, the new files belong to whoever you are.
    network_mode: none
    healthcheck: {disable: true}
    volumes:
      - ./models:/srv/models
      - ./data:/srv/data:ro

volumes:
  prediction-log:
