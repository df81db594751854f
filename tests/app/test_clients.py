"""Ordinary HTTP clients, with their defaults."""

import gzip
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.samples import MARKS

BODY = json.dumps(MARKS).encode()
JAVA_CLIENT = """
import java.net.URI;
import java.net.http.*;

class Client {
    public static void main(String[] arguments) throws Exception {
        var body = HttpRequest.BodyPublishers.ofString(arguments[1]);
        var request = HttpRequest.newBuilder(URI.create(arguments[0])).POST(body).build();
        var client = HttpClient.newHttpClient();
        for (int i = 0; i < 2; i++)
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""


def run_client(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return subprocess.run([program, *arguments], capture_output=True, check=True, timeout=120).stdout


def test_curl_that_offers_an_upgrade_to_http2(server):
    output = run_client("curl", "--silent", "--noproxy", "*", "--http2", "--data", BODY, f"{server.url}/predict/exam")
    assert json.loads(output)["prediction"] == "pass"


def test_the_default_client_of_java(server):
    Path("Client.java").write_text(JAVA_CLIENT)
    output = run_client("java", "-XX:TieredStopAtLevel=1", "Client.java", f"{server.url}/predict/exam", BODY)
    assert [json.loads(line)["prediction"] for line in output.splitlines()] == ["pass", "pass"]
    assert not [line for line in server.read_log() if "upgrade" in line["message"].lower()]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/predict/exam", BODY),
        ("/predict/exam/batch", b"[%b]" % BODY),
        ("/predict/exam/batch", b"mark1,mark2\n70,70\n"),
    ],
)
def test_a_gzip_body(client, path, body):
    expected = client.post(path, content=body).raise_for_status().content
    for compressed in (gzip.compress(body), gzip.compress(body[:5]) + gzip.compress(body[5:])):
        assert client.post(path, content=compressed, headers={"Content-Encoding": "gzip"}).content == expected


@pytest.mark.parametrize(
    ("encoding", "body", "status"),
    [
        ("gzip", BODY, 422),
        ("gzip", gzip.compress(BODY)[:-9], 422),
        ("gzip", gzip.compress(BODY) + b"text", 422),
        ("br", BODY, 415),
    ],
    ids=["plain", "truncated", "trailing text", "brotli"],
)
def test_a_body_that_cannot_be_decompressed(client, encoding, body, status):
    response = client.post("/predict/exam", content=body, headers={"Content-Encoding": encoding})
    assert response.status_code == status and "gzip" in response.text


def test_a_byte_order_mark_is_ignored(client):
    tensor = {"name": "x", "datatype": "FP64", "shape": [1, 2], "data": [70, 70]}
    bodies = {"/predict/exam": MARKS, "/predict/exam/batch": [MARKS], "/v2/models/exam/infer": {"inputs": [tensor]}}
    for path, body in bodies.items():
        assert '"pass"' in client.post(path, content=json.dumps(body).encode("utf-8-sig")).raise_for_status().text


def test_pipelined_requests_get_their_responses_in_order(server):
    def make_request(index, headers=b""):
        body = json.dumps(MARKS | {"id": index}).encode()
        return b"POST /predict/exam HTTP/1.1\r\nHost: localhost\r\n%bContent-Length: %d\r\n\r\n%b" % (
            headers,
            len(body),
            body,
        )

    with server.connect() as connection, connection.makefile("rb") as responses:
        connection.sendall(b"".join(map(make_request, range(50))) + make_request(50, b"Connection: close\r\n"))
        bodies = [part.partition(b"\r\n\r\n")[2] for part in responses.read().split(b"HTTP/1.1 200")[1:]]
    assert [json.loads(body)["id"] for body in bodies] == list(range(51))
