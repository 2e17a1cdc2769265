# For a machine without a GPU: name this file after compose.yaml, and training runs on the CPU.
services:
  gpu-worker:
    image: specloop:cpu
    build: { target: cpu }
    deploy: !reset null
