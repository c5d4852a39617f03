# From the repository's root:
#   docker build -f cluster/Dockerfile -t REGISTRY/gazecast:0.3.0 . && docker push REGISTRY/gazecast:0.3.0
# pip brings torch for CUDA 13, so the nodes need NVIDIA's driver 580 or later.
FROM rayproject/ray:2.61.0-py311-gpu

WORKDIR /home/ray/source
COPY --chown=ray:users pyproject.toml README.md gazecast_platform.pth ./
COPY --chown=ray:users gazecast gazecast
COPY --chown=ray:users platform platform
COPY --chown=ray:users tasks tasks
COPY --chown=ray:users tuning tuning
# A pandas that was built for NumPy 1 would break Ray's libraries.
RUN pip install --no-cache-dir . ray==2.61.0 "pandas>=2.2.3" \
    && python -c "import ray.data, ray.train.torch, ray.tune"

WORKDIR /home/ray
