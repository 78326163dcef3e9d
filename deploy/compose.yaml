# PostgreSQL, Temporal, one server and three workers. docs/cluster.md says what goes in .env.
name: selfmod

x-selfmod: &selfmod
  build: {context: .., dockerfile: deploy/Dockerfile}
  env_file: .env
  environment:
    SELFMOD_DATABASE_URL: postgresql://selfmod@postgres/selfmod
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    SELFMOD_TEMPORAL: temporal:7233
    SELFMOD_TOKEN: ${SELFMOD_TOKEN:?Set it in .env}
    SELFMOD_CHAT_TOKEN: ${SELFMOD_CHAT_TOKEN:?Set it in .env}
  volumes: ["./agents:/agents:ro"]
  init: true
  restart: unless-stopped
  stop_grace_period: 40s
  depends_on:
    postgres: {condition: service_healthy}
    temporal: {condition: service_healthy}

services:
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: selfmod
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, selfmod], interval: 2s, retries: 30}

  # The development server, with no volume: all that matters is in PostgreSQL.
  temporal:
    image: temporalio/temporal
    command: [server, start-dev, --ip, 0.0.0.0, --headless]
    restart: unless-stopped
    healthcheck: {test: [CMD, temporal, operator, cluster, health], interval: 2s, retries: 30}

  serve:
    <<: *selfmod
    command: [serve, /agents, --host, 0.0.0.0]
    ports: ["127.0.0.1:8420:8420"]

  worker:
    <<: *selfmod
    deploy: {replicas: 3}

volumes:
  postgres:
