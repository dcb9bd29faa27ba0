# From the checkout: docker compose -f deploy/compose.yaml up --detach --build
# For a GPU, add -f deploy/compose.gpu.yaml after the first file.
name: samplecord

services:
  bot:
    build:
      context: ..
      args:
        # From the shell, if it is set: the index of another build of torch.
        - TORCH_INDEX
    # DISCORD_TOKEN, and the keys of remote models.
    env_file: ../.env
    environment:
      SAMPLECORD_METRICS_PORT: "9464"
    volumes:
      - data:/data
      - models:/models
      # A folder and not a file, so that the bot sees an edit that replaces the file.
      - ./config:/config:ro
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:9464/health")
      # The first start downloads the model.
      start_period: 10m
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
  models:
