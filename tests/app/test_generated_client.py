"""A client that openapi-python-client generates from openapi.json makes each call."""

import importlib
import inspect
import io
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.servers import serve


def generate_client(document_url):
    Path("config.yaml").write_text("post_hooks: []")
    program = Path(sys.executable).with_name("openapi-python-client")
    options = ["--url", document_url, "--meta", "none", "--config", "config.yaml", "--output-path", "generated"]
    subprocess.run([program, "generate", *options], check=True, capture_output=True)


def build_body(function, example, models):
    """The generated object for the JSON `example`, of the first class that the annotation of `body` names."""
    annotation = str(inspect.signature(function).parameters["body"].annotation)
    body_type = next(getattr(models, name) for name in re.findall(r"\w+", annotation) if name in models.__all__)
    return [body_type.from_dict(row) for row in example] if isinstance(example, list) else body_type.from_dict(example)


def test_the_generated_client_makes_each_call_with_the_documents_examples(store, tmp_path, monkeypatch):
    models_directory = tmp_path / "models"
    for name in ("exam", "churn"):
        shutil.copytree(store / name, models_directory / name)
    with serve(models=models_directory, default_model="exam", prediction_log=tmp_path / "log.db") as server:
        generate_client(f"{server.url}/openapi.json")
        monkeypatch.syspath_prepend(tmp_path)
        models, types = (importlib.import_module(f"generated.{name}") for name in ("models", "types"))
        paths = server.client.get("/openapi.json").json()["paths"]
        results = {}
        with importlib.import_module("generated").Client(server.url, raise_on_unexpected_status=True) as client:
            for operation in (operation for methods in paths.values() for operation in methods.values()):
                operation_id = operation["operationId"]
                function = importlib.import_module(f"generated.api.{operation['tags'][0]}.{operation_id}").sync_detailed
                arguments = {
                    each["name"]: each["example"] for each in operation.get("parameters", []) if "example" in each
                }
                content = operation.get("requestBody", {}).get("content", {})
                if "application/json" in content:
                    arguments["body"] = build_body(function, content["application/json"]["example"], models)
                elif content:
                    arguments["body"] = types.File(io.BytesIO(content["text/csv"]["example"].encode()))
                response = function(client=client, **arguments)
                assert response.status_code == 200, (operation_id, response.content)
                results[operation_id] = response.parsed

    assert results["batch_churn"].failed == 0
    assert results["batch_churn"].results[0].prediction.value == results["predict_churn"].prediction.value
    assert results["infer_exam"].outputs[1].data[1] == results["predict_exam"].probabilities.pass_
    assert results["invoke"].predictions[0].probabilities["pass"] == results["predict_exam"].probabilities.pass_
    assert results["outcomes_churn"].stored == 1
    assert results["monitor_model"].verdict.value == "too few rows"
    assert results["describe_layout"].matches["plan"] == 0
