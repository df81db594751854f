"""The monitor as a child process."""

import sys
from pathlib import Path

from logitserve.app.child_process import ChildFailedError, execute_job, run_child_process
from logitserve.app.codecs.query import format_controls, format_query
from logitserve.app.observability.logs import logger
from logitserve.exceptions import ServiceUnavailableError
from logitserve.model.features import FrozenModel
from logitserve.monitoring.options import MonitorOptions
from logitserve.store.versions import Store

_TIMEOUT_SECONDS = 600


class MonitorJob(FrozenModel):
    """It holds the database's password, which a command line would show to every user of the machine."""

    directories: tuple[Path, ...]
    name: str
    prediction_log: str
    options: MonitorOptions
    is_html: bool
    is_for_page: bool


async def run_monitor_process(job: MonitorJob) -> bytes:
    """Return the `MonitorResult` as JSON, or as the HTML report."""
    try:
        return await run_child_process(__name__, job.model_dump_json().encode(), _TIMEOUT_SECONDS)
    except TimeoutError:
        raise ServiceUnavailableError(
            f"The monitor took over {_TIMEOUT_SECONDS} seconds. Shorten the period."
        ) from None
    except ChildFailedError as error:
        logger.error("The monitor failed", extra=error.details)
        raise ServiceUnavailableError("The prediction log cannot be read. The service's log has the reason.") from None


def _compute_result(job_json: bytes) -> str:
    from logitserve.monitoring.monitor import monitor_model

    job = MonitorJob.model_validate_json(job_json)
    store = Store(job.directories)
    result = monitor_model(store, job.name, job.prediction_log, job.options)
    if job.is_html:
        from logitserve.reports.monitor_page import render_monitoring_report

        model = store.load(job.name, result.version).model
        return render_monitoring_report(result, format_controls if job.is_for_page else format_query, model)
    return result.model_dump_json(context={"format_options": format_query})


if __name__ == "__main__":
    sys.exit(execute_job(_compute_result))
