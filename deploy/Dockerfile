# From the top of the repository: docker build -f deploy/Dockerfile -t tracegrade .
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/tracegrade && /opt/tracegrade/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home tracegrade && install -d -o 10001 -g 10001 -m 700 /data
COPY --from=build /opt/tracegrade /opt/tracegrade
ENV PATH=/opt/tracegrade/bin:$PATH \
    TRACEGRADE_HOST=0.0.0.0 \
    TRACEGRADE_PORT=4318 \
    TRACEGRADE_DATA_DIR=/data \
    TRACEGRADE_LOG_FORMAT=json
USER 10001:10001
VOLUME /data
EXPOSE 4317 4318
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:4318/readyz', timeout=5)"]
ENTRYPOINT ["tracegrade"]
CMD ["serve"]
