# From the repository's root, with BuildKit:
#   docker build -f deploy/Dockerfile -t deixis .
#   docker build -f deploy/Dockerfile -t deixis:gpu --target gpu .
ARG BASE=python:3.14-slim

FROM ${BASE} AS source
WORKDIR /src
COPY . .
RUN python -m venv --without-pip /opt/deixis

FROM source AS cpu-packages
RUN python -m pip --python /opt/deixis install --no-cache-dir --constraint deploy/requirements.lock .

FROM source AS gpu-packages
RUN python -m pip --python /opt/deixis install --no-cache-dir --constraint deploy/requirements.lock '.[gpu]'

FROM ${BASE} AS runtime
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home deixis
# Only /tmp is written to. Triton and matplotlib keep their caches under HOME.
ENV PATH=/opt/deixis/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1 DEIXIS_LOG_FORMAT=json
# Faust imports from here first, so at / a volume at /models could hide the package of that name.
WORKDIR /opt/deixis
EXPOSE 6066
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:6066/healthz')"]
CMD ["faust", "-A", "stream.app", "worker", "--web-bind", "0.0.0.0", "--web-port", "6066"]

# torch's wheels bring CUDA, and the container runtime brings the driver. Triton compiles C as it starts.
FROM runtime AS gpu
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
COPY --from=gpu-packages /opt/deixis /opt/deixis
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001

FROM runtime AS cpu
COPY --from=cpu-packages /opt/deixis /opt/deixis
USER 10001:10001
