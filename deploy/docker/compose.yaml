# A daemon, and a training job that shares nothing with it but the socket's volume.
#   docker compose -f compose.yaml -f compose.cuda.yaml run --rm train    on a GPU
#   docker compose run --rm train                                         on the CPU
name: qenc

x-locked-down: &locked-down
  network_mode: none
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  qencd:
    <<: *locked-down
    image: qenc:cpu
    build: {context: ../.., dockerfile: deploy/docker/Dockerfile, target: cpu}
    volumes:
      - sockets:/run/qenc
    restart: unless-stopped
    stop_grace_period: 30s

  train:
    <<: *locked-down
    image: qenc:train
    build: {context: ../.., dockerfile: deploy/docker/Dockerfile, target: train}
    volumes:
      - sockets:/run/qenc:ro
    tmpfs: [/tmp]
    depends_on:
      qencd: {condition: service_healthy}

volumes:
  sockets:
