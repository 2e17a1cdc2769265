# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t specloop:cpu .
#   docker build -f docker/Dockerfile --target cuda -t specloop:cuda .
#   docker run --rm -v "$PWD:/data" --user "$(id -u):$(id -g)" specloop:cpu demo
FROM python:3.11-slim AS base
RUN pip install --no-cache-dir uv \
    && useradd --uid 1000 specloop \
    && install -d -o specloop /data
# The home is one that any user may write, since a mounted folder decides who runs this.
ENV HOME=/tmp USER=specloop UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 UV_SYSTEM_PYTHON=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false DO_NOT_TRACK=1
WORKDIR /data
ENTRYPOINT ["specloop"]

# PyTorch's usual build for Linux brings the CUDA libraries. The host gives only the driver.
FROM base AS cuda
RUN --mount=target=/source,rw uv pip install "/source[pyscf,cluster]"
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER specloop

FROM base AS cpu
RUN --mount=target=/source,rw uv pip install --torch-backend cpu "/source[pyscf,cluster]"
USER specloop
