"""Who may post outcomes, and read the monitor and the metrics."""

import pytest

from tests.support.samples import MARKS
from tests.support.servers import serve


def get_statuses(client, key=None):
    """Return the statuses of a prediction, outcomes, the monitor and the metrics."""
    headers = {"X-API-Key": key} if key else {}
    responses = [
        client.post("/predict/exam", json=MARKS, headers=headers),
        client.post("/models/exam/outcomes", json=[], headers=headers),
        client.get("/models/exam/monitor?against=000000000000", headers=headers),  # 404 once access is granted
        client.get("/metrics", headers=headers),
    ]
    return [response.status_code for response in responses]


def test_only_an_admin_key_reaches_outcomes_the_monitor_and_the_metrics(sqlite_log):
    with serve(prediction_log=sqlite_log, api_keys="caller", admin_keys="old-admin, new-admin") as server:
        assert get_statuses(server.client) == [401] * 4
        assert get_statuses(server.client, "caller") == [200, 403, 403, 403]
        assert get_statuses(server.client, "new-admin") == [200, 200, 404, 200]
        paths = server.client.get("/openapi.json", headers={"X-API-Key": "caller"}).json()["paths"]
        assert "403" in paths["/metrics"]["get"]["responses"] and "admin" not in server.log_file.read_text()


@pytest.mark.parametrize(
    ("settings", "key", "expected"),
    [
        ({}, None, [200, 403, 403, 200]),
        ({"allowed_hosts": "localhost,models.example"}, None, [200, 403, 403, 200]),
        ({"allowed_hosts": "localhost,[::1]"}, None, [200, 200, 404, 200]),
        ({"admin_keys": "admin"}, None, [200, 401, 401, 401]),
        ({"api_keys": "caller"}, "caller", [200, 200, 404, 200]),
    ],
)
def test_beyond_loopback_outcomes_and_the_monitor_need_a_key(sqlite_log, settings, key, expected):
    with serve(host="0.0.0.0", prediction_log=sqlite_log, **settings) as server:
        assert get_statuses(server.client, key) == expected
