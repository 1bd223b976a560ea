FROM python:3.13-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/nodeward && /opt/nodeward/bin/pip install --no-cache-dir /source

# Debian's base has nsenter, with which the chart's commands enter the host.
FROM python:3.13-slim
COPY --from=build /opt/nodeward /opt/nodeward
ENV PATH=/opt/nodeward/bin:$PATH
USER 65532
ENTRYPOINT ["nodeward"]
