FROM python:3.14-slim AS build
WORKDIR /src
COPY requirements-image.txt ./
RUN python -m venv /opt/logitserve && /opt/logitserve/bin/pip install --no-cache-dir --only-binary :all: --requirement requirements-image.txt
COPY pyproject.toml README.md ./
COPY logitserve logitserve
COPY app app
COPY training training
COPY models models
RUN /opt/logitserve/bin/pip install --no-cache-dir --no-deps .

FROM python:3.14-slim
COPY --from=build /opt/logitserve /opt/logitserve
ENV PATH=/opt/logitserve/bin:$PATH LOGITSERVE_HOST=0.0.0.0
# The user has no home directory for Matplotlib's font cache.
ENV MPLCONFIGDIR=/tmp/matplotlib
WORKDIR /srv
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=10s CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('LOGITSERVE_PORT', 8000)), timeout=3); c.request('GET', '/health/ready'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["logitserve"]
CMD ["serve"]
