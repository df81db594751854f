import re

import pytest

from logitserve.app.main import create_app
from logitserve.app.settings import Settings
from tests.support.samples import MARKS
from tests.support.servers import serve

ORIGIN = "https://app.example"
OPEN_PATHS = {"/", "/docs", "/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready", "/ping", "/health"}


@pytest.fixture(scope="module")
def secured():
    with serve(
        api_keys="old-secret, new-secret",
        cors_origins=ORIGIN,
        log_requests=True,
        default_model="exam",
        allowed_hosts="models.example,*.internal.example",
    ) as server:
        yield server


def test_no_route_is_left_open(secured):
    routes = {
        (method, route.path) for route in create_app(Settings()).routes for method in getattr(route, "methods", [])
    }
    assert len(routes) > 18
    for method, pattern in routes:
        path = re.sub(r"\{\w+\}", "exam", pattern)
        assert secured.client.request(method, path).status_code == (200 if path in OPEN_PATHS else 401), path
        assert secured.client.request(method, path, headers={"X-API-Key": "new-secret"}).status_code != 401, path


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": "Bearer old-secret"}, 200),
        ({"Authorization": "bearer new-secret"}, 200),
        ({"X-API-Key": "old-secret"}, 200),
        ({"X-API-Key": "old-secre"}, 401),
        ({"X-API-Key": ""}, 401),
        ({"X-API-Key": b"\xff"}, 401),
        ({"Authorization": "Basic old-secret"}, 401),
    ],
)
def test_which_keys_pass(secured, headers, status):
    assert secured.client.post("/predict/exam", json=MARKS, headers=headers).status_code == status


def test_the_open_static_directory_leads_nowhere_else(secured):
    assert secured.client.get("/static/page.js").status_code == 200
    for path in ("/static/%2e%2e/models", "/static/%2e%2e/%2e%2e/settings.py", "/static/%00"):
        assert secured.client.get(path).status_code == 404


def test_cors_is_for_listed_origins_only(secured, server):
    def is_allowed(target, origin):
        preflight = {
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "x-api-key,content-type",
        }
        response = target.client.options("/predict/exam", headers={"Origin": origin} | preflight)
        return response.is_success and response.headers.get("access-control-allow-origin") == origin

    assert (
        is_allowed(secured, ORIGIN)
        and not is_allowed(secured, "https://other.example")
        and not is_allowed(server, ORIGIN)
    )


@pytest.mark.parametrize("path", ["/", "/docs", "/models/exam/report"])
def test_pages_carry_a_content_security_policy(client, path):
    assert "default-src 'none'" in client.get(path).headers["content-security-policy"]


def test_logs_hold_the_request_id_but_no_value_or_key(secured):
    for request_id, row in (("trace-1", {"mark1": 61.2345, "mark2": 70}), ("trace-2", {"mark1": 612345})):
        headers = {"X-API-Key": "new-secret", "X-Request-ID": request_id}
        assert secured.client.post("/predict/exam", json=row, headers=headers).headers["x-request-id"] == request_id
    assert "x-request-id" not in secured.client.get("/private?a=private", headers={"X-Request-ID": "a private"}).headers
    secured.client.request("XPRIVATE", "/health/live")
    secured.client.get("/health/live")
    logged = [(line["request_id"], line["status"]) for line in secured.read_log("Request") if line["request_id"]]
    assert logged == [("trace-1", 200), ("trace-2", 422)]
    assert not re.search(r"61\.2345|: ?612345|secret|private|PRIVATE", secured.log_file.read_text())


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8000", 200),
        ("LOCALHOST.", 200),
        ("app.localhost", 200),
        ("127.0.0.2", 200),
        ("[::1]:8000", 200),
        ("rebound.example", 400),
        ("localhost.rebound.example", 400),
        ("127.0.0.1.rebound.example:8000", 400),
        ("", 400),
    ],
)
def test_on_loopback_only_loopback_hosts_are_served(client, host, status):
    response = client.get("/models", headers={"Host": host})
    assert response.status_code == status and ("LOGITSERVE_ALLOWED_HOSTS" in response.text) == (status == 400)
    assert client.get("/health/live", headers={"Host": host}).status_code == 200


def test_further_hosts_can_be_allowed(secured):
    statuses = {"models.example:443": 200, "a.internal.example": 200, "localhost": 200, "internal.example": 400}
    for host, status in statuses.items():
        assert secured.client.get("/models", headers={"Host": host, "X-API-Key": "new-secret"}).status_code == status


def test_cors_exposes_the_headers_that_a_client_needs(secured):
    exposed = secured.client.get("/health/live", headers={"Origin": ORIGIN}).headers["access-control-expose-headers"]
    assert {"Inference-Header-Content-Length", "X-Failed-Rows", "X-Notes"} <= set(exposed.split(", "))
