"""Logs go to standard error: JSON, or plain lines on a terminal."""

import logging
import sys
import traceback
from typing import Any

from pythonjsonlogger.core import RESERVED_ATTRS
from pythonjsonlogger.orjson import OrjsonFormatter

logger = logging.getLogger("logitserve")

_STANDARD_FIELDS = [*RESERVED_ATTRS, "color_message"]


def build_log_config(level: str) -> dict[str, Any]:
    """For `logging.config.dictConfig`."""
    as_json = {
        "()": OrjsonFormatter,
        "fmt": "%(levelname)s %(message)s %(process)d",
        "rename_fields": {"levelname": "level"},
        "reserved_attrs": _STANDARD_FIELDS,
        "timestamp": "time",
    }
    handler = {"class": "logging.StreamHandler", "formatter": "lines", "filters": ["redact"]}
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "filters": {"redact": {"()": _ExceptionRedactor}},
        "formatters": {"lines": {"()": _TerminalFormatter} if sys.stderr.isatty() else as_json},
        "handlers": {"stderr": handler},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {"logitserve": {"level": level.upper()}, "uvicorn": {"level": "WARNING", "propagate": True}},
    }


def describe_exception(error: BaseException) -> dict[str, str]:
    """Log fields with the type and the stack, but not the message, which may quote a client's values."""
    return {"exception": type(error).__name__, "stack": "".join(traceback.format_tb(error.__traceback__))}


class _ExceptionRedactor(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        if record.exc_info and record.exc_info[1]:
            vars(record).update(describe_exception(record.exc_info[1]))
            # asyncio quotes the exception after the first line.
            record.msg, record.args, record.exc_info = record.getMessage().partition("\n")[0], None, None
        return True


class _TerminalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = [f"{key}={value}" for key, value in vars(record).items() if key not in _STANDARD_FIELDS]
        return " ".join([self.formatTime(record, "%H:%M:%S"), f"{record.levelname:7}", record.getMessage(), *fields])
