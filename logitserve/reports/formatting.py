"""Numbers as a reader sees them, and the template environment that has them as filters."""

from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from logitserve.evaluation.metrics import METRIC_LABELS, THRESHOLD_METRICS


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
        "isolate": Markup("<bdi>{}</bdi>").format,  # Right-to-left text must not reorder what surrounds it.
        "metric": format_metric,
        "number": format_number,
        "p_value": format_p_value,
        "percent": format_percent,
        "ratio": format_ratio,
    }
    return environment


def render_svg(plot: object) -> str:
    """One plot as an image file, for the docs."""
    return create_environment().get_template("image.html").render(plot=plot)


def format_number(number: float, digits: int = 6) -> str:
    """At most `digits` significant digits, with an exponent only for a very large or small number."""
    text = f"{number:,.0f}" if 10**digits - 0.5 <= abs(number) < 1e12 else f"{number + 0:,.{digits}g}"
    return text.replace("-", "−")


def format_ratio(ratio: float) -> str:
    """Three significant digits, trailing zeros included."""
    return f"{ratio:#.3g}" if 0.001 <= ratio < 99.95 else format_number(ratio, 3)


def format_percent(share: float) -> str:
    """One decimal, or two significant digits under 1%. A share just under 100% is not rounded up to it."""
    if 0.9995 <= share < 1 - 1e-6:
        return f"{min(share, 0.9999):.2%}"
    return f"{100 * share:.2g}%" if 1e-6 <= abs(share) < 0.01 else f"{share:.1%}"


def format_p_value(p_value: float | None) -> str:
    return "" if p_value is None else "<0.001" if p_value < 0.001 else f"{p_value:.{3 if p_value < 0.1 else 2}f}"


def format_tick_percent(share: float) -> str:
    return f"{format_number(100 * share)}%"


def format_metric(value: float, name: str) -> str:
    text = format_percent(value) if name in THRESHOLD_METRICS else f"{value:.{4 if 0 < abs(value) < 0.02 else 3}f}"
    return text.replace("-", "−")
