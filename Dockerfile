FROM python:3.14-slim

WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY app app
RUN python -m venv /opt/foldwise
RUN /opt/foldwise/bin/pip install --no-cache-dir --constraint constraints.txt ".[cluster]"
RUN useradd --create-home --uid 1000 foldwise \
    && install -d -o foldwise -m 700 /data \
    && install -d -o foldwise /secrets

USER foldwise
WORKDIR /data
VOLUME /data

# Other machines can reach a container, so it makes a key unless FOLDWISE_API_KEY gives one.
ENV PATH=/opt/foldwise/bin:$PATH \
    FOLDWISE_HOST=0.0.0.0 \
    FOLDWISE_DATA_DIR=/data \
    FOLDWISE_API_KEY_FILE=/data/api-key \
    NUMBA_CACHE_DIR=/home/foldwise/compiled

# Compiles the kernels for this processor. On a different one, a container compiles them again.
RUN python -c "from foldwise.training import warm_up; warm_up()"

EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=20s \
    CMD ["python", "-c", "import http.client as h, os, sys; c = h.HTTPConnection('127.0.0.1', int(os.environ.get('FOLDWISE_PORT', 8000)), timeout=5); c.request('GET', '/ready'); sys.exit(c.getresponse().status != 200)"]
CMD ["foldwise", "serve"]
