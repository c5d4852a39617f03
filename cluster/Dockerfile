# From the repository's root: docker build -f cluster/Dockerfile -t gazecast:0.2.0 .
FROM rayproject/ray:2.61.0-py311-gpu

WORKDIR /home/ray/source
COPY --chown=ray:users pyproject.toml README.md gazecast_platform.pth ./
COPY --chown=ray:users gazecast gazecast
COPY --chown=ray:users platform platform
COPY --chown=ray:users tasks tasks
COPY --chown=ray:users tuning tuning
RUN pip install --no-cache-dir . ray==2.61.0

WORKDIR /home/ray
