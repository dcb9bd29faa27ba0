# Gives the bot an NVIDIA GPU. The host needs the driver and the NVIDIA Container Toolkit.
# docker compose -f deploy/compose.yaml -f deploy/compose.gpu.yaml up --detach --build
services:
  bot:
    environment:
      # Not "auto", so that the start fails with the cause if the GPU cannot be used.
      SAMPLECORD_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
