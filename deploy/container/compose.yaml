# docker compose -f deploy/container/compose.yaml up --build
services:
  dealias:
    image: dealias
    build:
      context: ../..
      dockerfile: deploy/container/Containerfile
    # Before you publish the port beyond this machine, set DEALIAS_TOKEN_FILE to a secret.
    ports:
      - "127.0.0.1:8080:8080"
    environment:
      # With two workers and the express worker: 512M + 3 * 512M, and 256M of spare buffers, stay
      # under mem_limit.
      DEALIAS_WORKERS: "2"
      DEALIAS_MAX_REQUEST_MEMORY: 512M
      DEALIAS_MAX_TOTAL_MEMORY: 512M
    mem_limit: 2560m
    # The scratch disk, for large archives and results.
    volumes: [/tmp]
    restart: unless-stopped
    # An accepted request may wait 30 s, compile for 30 s, and must still be sent.
    stop_grace_period: 90s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
