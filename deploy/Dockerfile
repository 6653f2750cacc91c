# From the repository's root: docker build -f deploy/Dockerfile -t localizer .
FROM python:3.12-slim

COPY pyproject.toml README.md /src/
COPY localizer /src/localizer
RUN pip install --no-cache-dir /src && rm -r /src \
    && useradd --system --uid 10001 localizer \
    && install -d -o localizer -m 700 /var/lib/localizer

# The solver is compiled for the processor that it runs on, so its cache lives in the volume.
ENV LOCALIZER_STATE_DIR=/var/lib/localizer/state NUMBA_CACHE_DIR=/var/lib/localizer/cache
VOLUME /var/lib/localizer
USER localizer

HEALTHCHECK --start-period=180s CMD ["python", "-c", \
    "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/healthz', timeout=5)"]
ENTRYPOINT ["localizer"]
CMD ["run", "-c", "/etc/localizer/site.toml"]
