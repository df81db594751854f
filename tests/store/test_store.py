import hashlib
import json
import multiprocessing
import os
import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from importlib.metadata import version as get_version
from pathlib import Path

import pytest

import logitserve
from logitserve.exceptions import CorruptModelError, StorageError
from logitserve.model.artifact import Estimate
from logitserve.store.compatibility import find_breaking_changes
from logitserve.store.publishing import compute_version, publish_version
from logitserve.store.versions import Store
from tests.support.commands import CHURN, run_cli, train

FILES = {"report.html": b"card" * 1000}


def copy_as_new_version(model):
    return model.model_copy(update={"description": "Another version.", "trained_at": datetime.now(UTC)})


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda text: text[:500], "not JSON"),
        (lambda text: text.replace('"threshold": 0.5', '"threshold": 0.6'), "do not match"),
        (lambda text: text.replace('"format_version": ', '"format_version": 9'), "Upgrade"),
        (lambda text: "[]", "do not match"),
    ],
)
def test_corruption_is_detected_and_the_file_is_named(directory, corrupt, cause):
    path = Store.from_directory(directory).load("exam").directory / "model.json"
    path.write_text(corrupt(path.read_text()))
    with pytest.raises(CorruptModelError, match=cause) as caught:
        Store.from_directory(directory).load("exam")
    assert str(path) in str(caught.value)


def test_other_line_ends_are_no_corruption(directory):
    before = Store.from_directory(directory).load("exam")
    for path in (before.directory / "model.json", directory / "exam/current"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert Store.from_directory(directory).load("exam") == before


def publish_until_killed(directory, calls):
    """Die at the given call into the file system."""
    store = Store.from_directory(directory)
    model = copy_as_new_version(store.load("exam").model)
    remaining = iter(range(calls))

    def count_call(event, _):
        if event.startswith(("open", "os.", "shutil.")) and event != "os.kill" and next(remaining, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count_call)
    publish_version(store, model, FILES, promote=True)


def publish_to_a_full_disk(directory):
    store = Store.from_directory(directory)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    try:
        publish_version(store, copy_as_new_version(store.load("exam").model), FILES, promote=True)
    except StorageError as error:
        sys.exit(2 if "served version is unchanged" in str(error) else 1)


def run_in_process(target, *arguments):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.store.test_store"])
    process = context.Process(target=target, args=arguments)
    process.start()
    process.join()
    return process.exitcode


def test_a_writer_killed_at_any_step_leaves_only_whole_versions(directory):
    store = Store.from_directory(directory)
    first = store.get_current_version("exam")
    for calls in range(100):
        status = run_in_process(publish_until_killed, directory, calls)
        assert store.load("exam").model.name == "exam"
        assert len(store.load_versions("exam")) == len(store.list_version_directories("exam"))
        assert all((path / "report.html").exists() for path in store.list_version_directories("exam"))
        if status != -signal.SIGKILL:
            break
    assert calls > 5 and status == 0 and store.get_current_version("exam") != first


def test_a_full_disk_changes_nothing(directory):
    before = set(directory.rglob("*.*")) | {directory / "exam/.lock"}
    assert run_in_process(publish_to_a_full_disk, directory) == 2
    assert set(directory.rglob("*.*")) | {directory / "exam/.lock"} == before


def test_writers_at_once_all_succeed(directory):
    store = Store.from_directory(directory)
    models = [
        copy_as_new_version(store.load("exam").model).model_copy(update={"description": str(i)}) for i in range(8)
    ]
    initial_count = len(store.load_versions("exam"))
    with ThreadPoolExecutor(8) as pool:
        assert (
            list(pool.map(lambda model: publish_version(store, model, FILES, promote=True).blockers, models))
            == [[]] * 8
        )
    assert len(store.load_versions("exam")) == initial_count + 8
    assert store.get_current_version("exam") in map(compute_version, models)


def change_feature(model, field, **changes):
    features = [type(f)(**f.model_dump() | changes) if f.name == field else f for f in model.features]
    return model.model_copy(update={"features": features})


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m: change_feature(m, "plan", name="tariff"), "adds required fields: tariff"),
        (lambda m: m.model_copy(update={"features": m.features[1:]}), "removes fields: plan"),
        (lambda m: m.model_copy(update={"features": m.features[::-1]}), "order"),
        (lambda m: change_feature(m, "payment", nullable=False), "no longer takes null"),
        (lambda m: change_feature(m, "plan", levels=["Monthly", "Yearly"]), "loses levels: Two-year"),
        (lambda m: change_feature(m, "monthly_charge", unit="%"), "unit of monthly_charge changes from none to %"),
        (lambda m: change_feature(m, "paperless", type="category"), "from a boolean to a category"),
        (lambda m: change_feature(m, "support_calls", whole=True), "narrows"),
        (lambda m: m.model_copy(update={"classes": ["yes", "no"]}), "positive class is no"),
        (lambda m: m.model_copy(update={"classes": ["0", "1"]}), "classes are 0, 1"),
        (lambda m: m.model_copy(update={"metrics": {"log_loss": Estimate(value=2, low=1, high=3)}}), "baseline"),
    ],
)
def test_each_breaking_change_is_found(store, change, reason):
    served = Store.from_directory(store).load("churn").model
    assert reason in " ".join(map(str, find_breaking_changes(served, change(served))))


@pytest.mark.parametrize(
    ("change", "reason"), [({"missing": ["-999"]}, "no longer reads -999"), ({"pooled": True}, "unknown levels")]
)
def test_rejecting_what_the_served_version_accepted_is_a_breaking_change(store, change, reason):
    new = Store.from_directory(store).load("churn").model
    [found] = find_breaking_changes(change_feature(new, "plan", **change), new)
    assert reason in str(found)


def test_widening_is_no_breaking_change(store):
    served = Store.from_directory(store).load("churn").model
    wider = change_feature(served, "plan", nullable=True, levels=["MONTHLY", "Trial", "Two-year", "Yearly"])
    assert find_breaking_changes(served, wider) == []


def test_a_breaking_version_waits_for_the_command_that_the_message_gives(tmp_path):
    store, options = Store.from_directory(tmp_path / "s"), ["--data", CHURN, "--target", "Churned"]
    first = train(tmp_path / "s", "churn", *options).version
    outcome = run_cli("train", "churn", *options, "--drop", "Plan", "--models", tmp_path / "s")
    assert outcome.status == 1 and "removes fields: plan" in outcome.err and store.get_current_version("churn") == first

    assert run_cli(*outcome.err.split("To serve it: logitserve ")[1].split()).status == 0
    newest, oldest = run_cli("models", "churn", "--models", tmp_path / "s").out.splitlines()[2:4]
    assert store.get_current_version("churn") in newest and newest.endswith("served") and first in oldest


def test_own_models_come_before_the_bundled_ones_and_can_roll_back_to_them():
    store = Store.from_directory(None)
    bundled = store.get_current_version("exam")
    publish_version(store, copy_as_new_version(store.load("exam").model), FILES, promote=True)
    assert store.get_current_version("exam") != bundled and store.list_served_names() == ["exam", "tumor"]
    assert run_cli("promote", "exam", bundled).status == 0
    assert Store.from_directory(Path("models")).load("exam").version == bundled


@pytest.mark.parametrize("version", ["0" * 12, "../tumor", ""])
def test_promoting_what_is_not_stored_is_rejected(directory, version):
    outcome = run_cli("promote", "exam", version, "--models", directory)
    assert outcome.status == 2 and "has no version" in outcome.err


def test_a_script_finds_the_hash_of_the_data_and_the_note_of_each_promotion():
    options = ["--data", CHURN, "--target", "Churned", "--terms", "linear", "--json"]
    first = json.loads(run_cli("train", "churn", *options, "--note", "first fit").out)
    second = json.loads(run_cli("train", "churn", *options, "--l2", 1).out)
    assert run_cli("promote", "churn", first["version"], "--note", "roll\nback").status == 0

    [entry] = json.loads(run_cli("models", "churn", "--json").out)["models"]
    assert entry["served"] == first["version"]
    assert [(each["previous"], each["version"], each["note"]) for each in entry["history"]] == [
        (None, first["version"], "first fit"),
        (first["version"], second["version"], None),
        (second["version"], first["version"], "roll\nback"),
    ]
    digest = hashlib.sha256(CHURN.read_bytes()).hexdigest()
    expected = {"data_sha256": digest, "logitserve_version": get_version("logitserve"), "parent": None}
    assert first["provenance"] == entry["versions"][0]["provenance"] == expected
    assert "roll back" in run_cli("models", "churn").out


def test_a_retrain_that_equals_a_stored_version_stores_no_second_copy():
    first = logitserve.train(CHURN, target="Churned", terms="linear").save()
    Path("copy.csv").write_bytes(CHURN.read_bytes() + b"\n")
    model = logitserve.train("copy.csv", target="Churned", terms="linear")
    assert model.save() == model.version == first and first in model.card
    assert len(Store.from_directory(None).list_version_directories("model")) == 1


def test_a_corrupt_history_does_not_prevent_a_rollback(directory):
    (directory / "exam/history.jsonl").write_text('{"time": "20')
    assert run_cli("promote", "exam", "5beef6298b06", "--models", directory).status == 0
    [entry] = json.loads(run_cli("models", "exam", "--models", directory, "--json").out)["models"]
    assert [each["version"] for each in entry["history"]] == ["5beef6298b06"]


def test_the_service_gives_the_provenance(client):
    assert (
        client.get("/models/churn").json()["provenance"]["data_sha256"]
        == hashlib.sha256(CHURN.read_bytes()).hexdigest()
    )
