# The last stage has every command. `--target slim` leaves out the study's libraries, which the
# agent and the controller do not need.
FROM python:3.13-slim AS requirements
COPY pyproject.toml /
RUN python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' >requirements.txt

FROM python:3.13-slim AS libraries
COPY --from=requirements /requirements.txt /
RUN python -m venv /opt/nodeward && /opt/nodeward/bin/pip install --no-cache-dir -r requirements.txt

FROM libraries AS slim-libraries
RUN /opt/nodeward/bin/pip uninstall --yes polars polars-runtime-32 scipy pip \
 && find /opt/nodeward -type d -name tests -prune -exec rm -r {} +

FROM python:3.13-slim AS program
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python -m venv --without-pip /opt/nodeward \
 && pip --python /opt/nodeward/bin/python install --no-cache-dir --no-deps /source

# Debian's base has chroot and nsenter, with which the chart's commands enter the host.
FROM python:3.13-slim AS base
# It comes without bytecode, and a pod cannot write any. This is for the probe, which starts each minute.
RUN python -c 'import contextlib, ctypes.util, json, string, threading, typing'
ENV PATH=/opt/nodeward/bin:$PATH
USER 65532
ENTRYPOINT ["nodeward"]

FROM base AS slim
COPY --from=slim-libraries /opt/nodeward /opt/nodeward
COPY --from=program /opt/nodeward /opt/nodeward

FROM base
COPY --from=libraries /opt/nodeward /opt/nodeward
COPY --from=program /opt/nodeward /opt/nodeward
