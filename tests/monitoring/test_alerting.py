"""Drift without a log: the bin counts in /metrics, and the alert rules over them."""

import re
import shutil
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.monitoring.simulation import FIELDS, simulate_applicants
from tests.support.commands import ROOT
from tests.support.servers import serve, wait_until

RULES = ROOT / "deploy/prometheus/rules.yaml"


def read_samples(client):
    return [s for family in text_string_to_metric_families(client.get("/metrics").text) for s in family.samples]


def read_bins(client, field, name="logitserve_input_values_total"):
    return {s.labels["bin"]: s.value for s in read_samples(client) if (s.name, s.labels.get("field")) == (name, field)}


def test_the_workers_count_each_fields_values_in_its_training_bins(loans_store, sqlite_log):
    table = simulate_applicants(300, seed=1, max_age=80)
    rows = table.select(FIELDS).to_dicts()
    rows[0] |= {"age": 17, "region": "atlantis"}
    ages = [row["age"] for row in rows]
    with serve(models=loans_store.directories[0], workers=2, prediction_log=sqlite_log) as server:
        client = server.client
        assert set(read_bins(client, "age").values()) == {0}
        assert sum(read_bins(client, "age", "logitserve_input_training_rows").values()) == pytest.approx(3_000)
        for worker, part in zip(server.list_workers(), (rows[:100], rows[100:]), strict=True):
            with server.connect_to_worker(worker) as direct:
                direct.post("/predict/loans/batch", json=part).raise_for_status()
                direct.post("/predict/loans?monitored=false", json=rows[0]).raise_for_status()
        wait_until(lambda: sum(read_bins(client, "age").values()) == 300)

        age_counts, lower = read_bins(client, "age"), 17
        for label in [label for label in age_counts if label.startswith("<=")]:
            assert age_counts[label] == sum(lower < age <= float(label[2:]) for age in ages)
            lower = float(label[2:])
        assert (age_counts["below range"], age_counts["above range"]) == (1, sum(age > 70 for age in ages))
        assert read_bins(client, "income")["missing"] == table["income"].null_count() > 0
        regions = read_bins(client, "region")
        assert regions["=east"] == sum(row["region"] == "east" for row in rows)
        assert regions["other"] == sum(row["region"][0] in "ai" for row in rows)

        exposed = {sample.name for sample in read_samples(client)}
        assert set(re.findall(r"(?<!:)\blogitserve_\w+", RULES.read_text())) <= exposed


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_the_alert_rules_fire_when_they_should():
    for arguments in (["check", "rules", RULES], ["test", "rules", RULES.with_name("rules.test.yaml")]):
        result = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
