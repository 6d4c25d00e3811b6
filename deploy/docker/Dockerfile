# From the repository's root: docker build -f deploy/docker/Dockerfile --target cuda -t qenc:cuda .
# The targets are cuda and cpu, for the daemon, and train, an example of a client.
ARG CUDA_VERSION=13.0.0

FROM debian:12-slim AS build-cpu
WORKDIR /src
COPY . .
RUN deploy/package -DQENC_CUDA=OFF

FROM debian:12-slim AS cpu
COPY --from=build-cpu /src/build-deb/qenc_*.deb /src/deploy/docker/install /tmp/qenc/
RUN /tmp/qenc/install
USER 10001:10001
HEALTHCHECK --interval=10s --timeout=10s \
    CMD ["qenc", "--url", "ipc:///run/qenc/qenc0.sock", "info"]
ENTRYPOINT ["qencd", "--config", "/etc/qenc/qencd.json"]
CMD ["--backend", "cpu", "--listen", "ipc:///run/qenc/qenc0.sock"]

# A client needs no CUDA toolkit: libqenc maps results through the driver.
FROM build-cpu AS build-train
RUN bash -c 'source deploy/setup.sh && install_packages ca-certificates python3-dev python3-venv' \
    && python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir '.[torch]'

FROM debian:12-slim AS train
COPY --from=build-cpu /src/build-deb/qenc_*.deb /src/deploy/docker/install /tmp/qenc/
RUN /tmp/qenc/install python3 \
    && useradd --no-log-init --uid 10002 --gid qenc --create-home train
COPY --from=build-train /opt/venv /opt/venv
COPY client/examples/train_digits.py client/examples/digits.csv /opt/train/
USER 10002:10001
# Named, so that without a daemon the job fails instead of encoding in its own process.
ENV QENC_URL=ipc:///run/qenc/qenc0.sock
CMD ["/opt/venv/bin/python", "/opt/train/train_digits.py"]

FROM nvidia/cuda:${CUDA_VERSION}-devel-ubuntu24.04 AS build-cuda
WORKDIR /src
COPY . .
RUN deploy/package

# The runtime image has cuBLAS and cuSOLVER.
FROM nvidia/cuda:${CUDA_VERSION}-runtime-ubuntu24.04 AS cuda
COPY --from=build-cuda /src/build-deb/qenc_*.deb /src/deploy/docker/install /tmp/qenc/
RUN /tmp/qenc/install
USER 10001:10001
ENV CUDA_CACHE_PATH=/var/cache/qenc
HEALTHCHECK --interval=10s --timeout=10s --start-period=5m \
    CMD ["qenc", "--url", "ipc:///run/qenc/qenc0.sock", "info"]
ENTRYPOINT ["qencd", "--config", "/etc/qenc/qencd.json"]
CMD ["--backend", "cuda", "--listen", "ipc:///run/qenc/qenc0.sock"]
