# On top of compose.yaml: both containers get the same GPU.
x-gpu: &gpu
  resources:
    reservations:
      devices:
        - {driver: nvidia, device_ids: ["0"], capabilities: [gpu]}

services:
  qencd:
    image: qenc:cuda
    build: {target: cuda}
    deploy: *gpu
    volumes:
      - kernels:/var/cache/qenc

  train:
    deploy: *gpu

volumes:
  kernels:
