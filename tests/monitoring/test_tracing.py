"""Traces, as a mock collector on loopback receives them."""

import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from logitserve.app.observability.tracing import is_tracing_enabled
from tests.support.servers import serve

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
SECRET = "73.125"

# The service, with a fault whose message quotes a feature value.
FAULTY_SERVICE = """
import sys
from logitserve.cli.main import run_process
from logitserve.model.predictor import Predictor

def raise_error(self, predictions):
    raise RuntimeError(f"Cannot explain {predictions.values.tolist()}")

Predictor.explain = raise_error
sys.argv[1:] = ["serve"]
run_process()
"""


@contextmanager
def run_collector():
    """Yields its URL, and the path and body of each request."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as collector:
        threading.Thread(target=collector.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{collector.server_port}", requests
        finally:
            collector.shutdown()


def test_each_request_has_a_span_without_values_or_exception_messages(monkeypatch):
    row = {"mark1": float(SECRET), "mark2": 70}
    with run_collector() as (url, requests):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        with serve([sys.executable, "-c", FAULTY_SERVICE]) as server:
            post = server.client.post
            post("/predict/exam", json=row, headers={"traceparent": f"00-{TRACE_ID}-b7ad6b7169203331-01"})
            post(f"/predict/exam?mark1={SECRET}", json=row)
            post("/predict/exam/batch?explain=true", json=[row])
            server.client.get(f"/models/{SECRET}")

    assert {path for path, _ in requests} == {"/v1/traces"}
    spans = [
        (span.name, span.trace_id.hex(), {a.key: a.value.int_value or a.value.string_value for a in span.attributes})
        for _, body in requests
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
        if span.kind == span.SPAN_KIND_SERVER and "health" not in span.name
    ]
    assert [(name, attributes["http.response.status_code"]) for name, _, attributes in spans] == [
        ("POST /predict/{name}", 200),
        ("POST /predict/{name}", 422),
        ("POST /predict/{name}/batch", 500),
        ("GET /models/{name}", 404),
    ]
    assert (spans[0][1], spans[0][2]["logitserve.model"]) == (TRACE_ID, "exam")
    assert not any(text.encode() in body for text in (SECRET, "Cannot explain") for _, body in requests)


@pytest.mark.parametrize("variable", [("OTEL_SDK_DISABLED", "true"), ("OTEL_TRACES_EXPORTER", "none")])
def test_the_standard_variables_turn_traces_on_and_off(monkeypatch, variable):
    assert not is_tracing_enabled()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://127.0.0.1:1/v1/traces")
    assert is_tracing_enabled()
    monkeypatch.setenv(*variable)
    assert not is_tracing_enabled()
