"""Numbers as a reader sees them, and the template environment that has them as filters."""

import math
import re
from functools import cache
from string.templatelib import Template

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from logitserve.evaluation.metrics import METRIC_LABELS, THRESHOLD_METRICS

_PERCENT_METRICS = (*THRESHOLD_METRICS, "selection_rate")
_LONG_WORD_PATTERN = re.compile(r"([^\s-]{16,})")
_BREAK_PATTERN = re.compile(r"(?<=_)|(?<=[a-z])(?=[A-Z])")


@cache
def create_environment(*packages: str) -> Environment:
    """Templates come from the `templates` directory of each of `packages`, and of this package."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "logitserve.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.globals["METRIC_LABELS"] = METRIC_LABELS
    environment.filters |= {
        "count": "{:,.0f}".format,
        "fixed": format_fixed,
        "isolate": isolate_text,
        "metric": format_metric,
        "number": format_number,
        "p_value": format_p_value,
        "percent": format_percent,
        "ratio": format_ratio,
        "value": format_value,
        "zip": zip,
    }
    return environment


def isolate_text(text: object) -> Markup:
    """Return users' text as HTML, or a template with users' text in each of its interpolations.

    Right-to-left text does not reorder what surrounds it. Only a long word may break, preferably after an underscore
    or between the words of camel case.
    """
    if isinstance(text, Template):
        return Markup().join(
            each if isinstance(each, str) else isolate_text(format(each.value, each.format_spec)) for each in text
        )
    parts = _LONG_WORD_PATTERN.split(str(text))
    parts[1::2] = [Markup('<span class="long-word">{}</span>').format(_allow_breaks(word)) for word in parts[1::2]]
    return Markup("<bdi>{}</bdi>").format(Markup().join(parts))


def _allow_breaks(word: str) -> Markup:
    return Markup("<wbr>").join(_BREAK_PATTERN.split(word))


def format_level(level: str | None) -> str:
    return "(missing)" if level is None else level


def format_value(value: float, digits: int = 6) -> str:
    """Format a field's value. Under 10,000 it may be a year, so it has no thousands separator."""
    text = format_number(value, digits)
    return text.replace(",", "") if abs(value) < 10_000 else text


def format_number(number: float, digits: int = 6) -> str:
    """At most `digits` significant digits, with an exponent only for a very large or small number."""
    text = f"{number:,.0f}" if 10**digits - 0.5 <= abs(number) < 1e12 else f"{number + 0:,.{digits}g}"
    return text.replace("-", "−")


def format_fixed(number: float, decimal_count: int) -> str:
    return f"{number:z,.{decimal_count}f}".replace("-", "−")


def format_ratio(ratio: float) -> str:
    """Write three significant digits, or as many as it takes to tell the ratio from 1."""
    if 1e-9 < abs(ratio - 1) < 0.01:
        return f"{ratio:.{-math.floor(math.log10(abs(ratio - 1)))}f}"
    return f"{ratio:#.3g}" if 0.001 <= ratio < 99.95 else format_number(ratio, 3)


def format_percent(share: float) -> str:
    """One decimal, or two significant digits under 1%. A share just under 100% is not rounded up to it."""
    if 0.9995 <= share < 1 - 1e-6:
        return f"{min(share, 0.9999):.2%}"
    return f"{100 * share:.2g}%" if 1e-6 <= abs(share) < 0.01 else f"{share:.1%}"


def format_p_value(p_value: float | None) -> str:
    return "" if p_value is None else "<0.001" if p_value < 0.001 else f"{p_value:.{3 if p_value < 0.1 else 2}f}"


def format_metric(value: float, name: str) -> str:
    text = format_percent(value) if name in _PERCENT_METRICS else f"{value:.{4 if 0 < abs(value) < 0.02 else 3}f}"
    return text.replace("-", "−")
