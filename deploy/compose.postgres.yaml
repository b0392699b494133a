# Two collectors and two workers, on PostgreSQL.
name: tracegrade
x-tracegrade: &tracegrade
  image: tracegrade
  environment:
    TRACEGRADE_DATABASE_URL: postgresql://tracegrade@postgres/tracegrade
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set it to a long random string}
    TRACEGRADE_ADMIN_KEY: ${TRACEGRADE_ADMIN_KEY:?Set it to another}
    TRACEGRADE_SECRET_KEY: ${TRACEGRADE_SECRET_KEY:?Set it to a third}
  depends_on:
    postgres: {condition: service_healthy}
  deploy: {replicas: 2}
  tmpfs: [/tmp]
  read_only: true
  cap_drop: [ALL]
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
services:
  collector:
    <<: *tracegrade
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [serve, --role, collector]
  worker:
    <<: *tracegrade
    pull_policy: never # it is the image that the collector builds
    command: [serve, --role, worker]
  balancer:
    image: haproxy:3.0-alpine
    ports: ["4317:4317", "4318:4318"]
    volumes: [./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro]
    restart: unless-stopped
  postgres:
    image: postgres:17
    command: [postgres, -c, max_connections=200, -c, shared_buffers=512MB, -c, max_wal_size=4GB]
    environment:
      POSTGRES_USER: tracegrade
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it to a long random string}
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, tracegrade]
      interval: 2s
      retries: 30
    volumes: [postgres:/var/lib/postgresql/data]
    restart: unless-stopped
volumes:
  postgres:
