"""The app in the test's own process, and stored models that need no training."""

import json

import httpx

from logitserve.store.versions import Store, compute_digest, get_bundled_directory


def open_client(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")


def store_model(directory, name, *, model=None, promote=True, **changes):
    """Store `model`, by default the exam model, with other values for some fields. The result is the version."""
    model = model or Store.from_directory(get_bundled_directory()).load("exam").model
    document = json.loads(model.model_copy(update={"name": name, **changes}).model_dump_json())
    version = compute_digest(document)
    (directory / name / version).mkdir(parents=True)
    (directory / name / version / "model.json").write_text(json.dumps(document))
    if promote:
        (directory / name / "current").write_text(version)
    return version
