# spamnb for a server or a NAS. docs/running.md has the steps, and compose.yaml the settings.
ARG BASE=docker.io/library/python:3.13-slim
FROM ${BASE}

COPY pyproject.toml README.md LICENSE /src/
COPY docs/spamnb.1 /src/docs/
COPY systemd /src/systemd
COPY spamnb /src/spamnb
RUN pip install --no-cache-dir "/src[redis]" \
    && rm -r /src \
    && useradd --uid 1000 --home-dir /data --no-create-home spamnb \
    && install -d -o spamnb -g spamnb -m 700 /data

# The config, the tokens, the model and its journals all lie below the home folder.
ENV HOME=/data SPAMNB_SUPERVISED=1
USER 1000:1000
WORKDIR /data
VOLUME /data

HEALTHCHECK --interval=2m --timeout=30s --start-period=1m \
    CMD ["sh", "-c", "spamnb status --check || exit 1"]
ENTRYPOINT ["spamnb"]
CMD ["watch"]
