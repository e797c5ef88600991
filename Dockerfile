# Another base needs apt, and Python with pip.
ARG BASE_IMAGE=python:3.11-slim-bookworm
FROM ${BASE_IMAGE}

# OSMesa draws without a display or a GPU. Debian removes old versions, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libosmesa6 \
    && rm -rf /var/lib/apt/lists/*

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

# For CUDA: --build-arg TORCH_INDEX=https://pypi.org/simple, which needs driver 580 and Turing or newer.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --index-url "$TORCH_INDEX" torch==2.13.0

COPY pyproject.toml README.md LICENSE /opt/herl/
COPY configs /opt/herl/configs
COPY herl /opt/herl/herl
# hadolint ignore=DL3013
RUN pip install "/opt/herl[export,plot,video]" \
    && rm -rf /opt/herl \
    && useradd --uid 1000 herl \
    && install --directory --owner herl /work /work/runs

# With `--user`, the user has neither a home nor a name, and torch and Matplotlib ask for both.
ENV HOME=/tmp USER=herl MUJOCO_GL=osmesa PYTHONUNBUFFERED=1
USER 1000
WORKDIR /work
VOLUME /work/runs

# No shell stands in between, so `docker stop` reaches herl, which saves the run.
ENTRYPOINT ["herl"]
CMD ["--help"]
