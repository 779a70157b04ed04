# What the services of compose.yaml that train may ask for. RLYARD_DEVICE in .env chooses one.
services:
  cpu: {}
  gpu:
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
