import subprocess
import sys
from pathlib import Path

import httpx
import yaml

from logitserve.app.settings import DEFAULT_MAX_BATCH_BYTES, Settings
from tests.support.commands import ROOT
from tests.support.servers import run_nginx

MANIFESTS = sorted((ROOT / "deploy/kubernetes").glob("*.yaml"))


def test_the_manifests_are_valid():
    command = [Path(sys.executable).with_name("kubernetes-validate"), "--strict", *MANIFESTS]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0 and process.stdout.count("passed") == 4, process.stdout + process.stderr


def test_probes_and_variables_are_ones_that_the_service_has(client):
    deployment = yaml.safe_load((ROOT / "deploy/kubernetes/deployment.yaml").read_text())
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert client.get(container[probe]["httpGet"]["path"]).status_code == 200
    composed = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["api"]["environment"]
    names = {variable["name"] for variable in container["env"]} | {
        line.partition("=")[0] for line in composed if "OTEL" not in line
    }
    assert names <= {f"LOGITSERVE_{name.upper()}" for name in Settings.model_fields}


def test_compose_passes_on_every_setting_but_the_address():
    lines = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["api"]["environment"]
    settings = {name for name, field in Settings.model_fields.items() if field.validation_alias is None}
    passed = {line.partition("=")[0].removeprefix("LOGITSERVE_").lower() for line in lines}
    assert settings - passed == {"host", "port"}
    assert "LOGITSERVE_ALLOWED_HOSTS=${LOGITSERVE_ALLOWED_HOSTS:-localhost}" in lines


def test_nginx_passes_on_the_host_and_gives_its_413_as_json(server):
    with run_nginx(server.port) as url:
        assert httpx.get(f"{url}/models", headers={"Host": "rebound.example"}).status_code == 400
        response = httpx.post(f"{url}/predict/exam/batch", content=bytes(DEFAULT_MAX_BATCH_BYTES + 1))
    assert (response.status_code, response.headers["content-type"]) == (413, "application/json")
    assert f"{DEFAULT_MAX_BATCH_BYTES:,} bytes" in response.json()["detail"]
