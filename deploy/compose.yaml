# Wakeful and PostgreSQL on one machine. See docs/guides/production.md for the .env file.
name: wakeful

x-node: &node
  build: { context: .., dockerfile: deploy/Dockerfile }
  environment:
    WAKEFUL_DATABASE: postgres://wakeful:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres/wakeful
    WAKEFUL_API_KEY: ${WAKEFUL_API_KEY:?set it in deploy/.env}
    WAKEFUL_VAULT_KEY: ${WAKEFUL_VAULT_KEY:?set it in deploy/.env}
    WAKEFUL_ANTHROPIC_API_KEY: ${WAKEFUL_ANTHROPIC_API_KEY:-}
    WAKEFUL_OPENAI_API_KEY: ${WAKEFUL_OPENAI_API_KEY:-}
    # Sandboxes are containers beside this one, so they outlive it.
    WAKEFUL_SANDBOX: docker
    WAKEFUL_RESTART_GRACE: 1m
    WAKEFUL_LOG_FORMAT: json
  group_add: ["${DOCKER_GID:?set it in deploy/.env to the group of the Docker socket}"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  read_only: true
  tmpfs: [/tmp]
  restart: unless-stopped
  depends_on:
    postgres: { condition: service_healthy }

services:
  wakeful:
    <<: *node
    ports: ["127.0.0.1:7420:7420"]
    volumes: ["wakeful:/var/lib/wakeful", "/var/run/docker.sock:/var/run/docker.sock"]

  # A second node. Each needs a data volume of its own, which holds its id.
  brain:
    <<: *node
    profiles: [brain]
    command: [serve, --role=brain]
    volumes: ["brain:/var/lib/wakeful", "/var/run/docker.sock:/var/run/docker.sock"]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: wakeful
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # By TCP, since the server that the image's first start sets up with has only a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=wakeful]
      interval: 2s
      start_period: 1m
    restart: unless-stopped

volumes:
  wakeful:
  brain:
  postgres:
