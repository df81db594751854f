import asyncio
import shutil
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from logitserve.app.main import create_app
from logitserve.app.settings import Settings
from tests.app.apps import open_client
from tests.support.samples import MARKS, P_PASS
from tests.support.servers import sum_samples


def scrape_after(*requests):
    async def send():
        async with open_client(create_app(Settings())) as client:
            for path, arguments in requests:
                await client.post(path, **arguments)
            return (await client.get("/metrics")).text

    return asyncio.run(send())


def test_series_exist_before_their_first_event():
    lines = scrape_after().splitlines()
    for series in (
        'requests_total{model="exam",route="/predict/{name}",status="422"}',
        'requests_total{model="exam",route="/predict/{name}/batch",status="503"}',
        'requests_total{model="",route="other",status="401"}',
        'predictions_total{class="fail",model="exam"}',
        'rejected_rows_total{model="tumor"}',
        'warnings_total{field="bare_nuclei",model="tumor",type="imputed"}',
    ):
        assert f"logitserve_{series} 0.0" in lines


def test_rejected_rows_are_counted_on_every_route():
    tensor = {"name": "x", "datatype": "FP64", "shape": [2, 2], "data": [70, 70, 70, -1]}
    text = scrape_after(
        ("/predict/exam", {"json": {}}),
        ("/predict/exam/batch", {"json": [MARKS, {}, MARKS | {"mark1": -1}]}),
        ("/predict/exam/batch", {"content": "mark1,mark2\n70,70\nx,70\n"}),
        ("/v2/models/exam/infer", {"json": {"inputs": [tensor]}}),
    )
    assert (sum_samples(text, "rejected_rows_total"), sum_samples(text, "predictions_total")) == (5, 2)


def test_a_histogram_has_cumulative_buckets_a_sum_and_a_count():
    text = scrape_after(("/predict/exam/batch", {"json": [MARKS] * 3}))
    [family] = [family for family in text_string_to_metric_families(text) if family.name == "logitserve_probability"]
    buckets = [sum_samples(text, "probability_bucket", model="exam", le=bound) for bound in ("0.9", "0.95", "+Inf")]
    assert family.type == "histogram" and buckets == [0, 3, 3] and sum_samples(text, "probability_count") == 3
    assert sum_samples(text, "probability_sum") == pytest.approx(3 * P_PASS)


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_prometheus_accepts_the_exposition():
    text = scrape_after(("/predict/exam", {"json": MARKS}))
    process = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
