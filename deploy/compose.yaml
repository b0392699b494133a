# One node, on SQLite.
name: tracegrade
services:
  tracegrade:
    build: {context: .., dockerfile: deploy/Dockerfile}
    image: tracegrade
    command: [serve]
    environment:
      TRACEGRADE_ADMIN_KEY: ${TRACEGRADE_ADMIN_KEY:?Set it to a long random string}
      TRACEGRADE_SECRET_KEY: ${TRACEGRADE_SECRET_KEY:?Set it to another long random string}
    ports: ["4317:4317", "4318:4318"]
    volumes: [data:/data]
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
volumes:
  data:
