"""How a model is fitted and validated."""

import os
import re
from typing import Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from logitserve.messages import Option
from logitserve.options import Options, Probability, Repeatable, make_option_error

DEFAULT_L2 = 0.16  # a normal prior with standard deviation 2.5 on each weight
_LINEAR_OPTIONS = ("trainer", "l2", "learning_rate", "iterations")  # Each implies terms="linear".
_THRESHOLD_OPTIONS = ("threshold", "sensitivity", "cost_ratio")  # They exclude each other.
TWO_CLASS_OPTIONS = (*_THRESHOLD_OPTIONS, "prevalence", "adverse", "points")


class TrainingConfig(Options):
    """Method"""

    terms: Literal["auto", "linear", "scorecard"] | None = Field(
        default=None,
        description="auto selects splines and interactions; scorecard makes each number a monotone step function. "
        "Default: auto, but linear for exam and tumor.",
    )
    spline: Repeatable = Field(default=[], title="COLUMN", description="Always fit a curve for it. Repeatable.")
    interaction: Repeatable = Field(default=[], title="A:B", description="Always fit this interaction. Repeatable.")
    linear: Repeatable = Field(
        default=[], title="COLUMN", description="Select no spline or interaction for it. Repeatable."
    )
    increasing: Repeatable = Field(
        default=[], title="COLUMN", description="The positive class's probability never falls as it rises. Repeatable."
    )
    decreasing: Repeatable = Field(
        default=[], title="COLUMN", description="The positive class's probability never rises with it. Repeatable."
    )
    threshold: Probability | None = Field(
        default=None, title="P", description="Predict the positive class from this probability up."
    )
    sensitivity: Probability | None = Field(
        default=None, title="P", description="Set the threshold to detect this fraction of positives."
    )
    cost_ratio: float | None = Field(
        default=None, gt=0, title="R", description="A missed positive costs R false alarms: threshold 1 / (1 + R)."
    )
    prevalence: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        title="P",
        description="The population's share of positives, if rows were sampled by class.",
    )
    adverse: str | None = Field(
        default=None,
        title="CLASS",
        description="The outcome that counts against a person. Default: the positive class.",
    )
    points: str | None = Field(
        default=None,
        title="600:50:20",
        description="Add points: 600 at odds of 50 to 1 against the adverse class, and 20 more for each doubling.",
    )
    l2: float | None = Field(
        default=None, ge=0, le=1e12, title="X", description="The penalty of a linear model. Default: 0.16."
    )
    trainer: Literal["gd", "sklearn"] | None = Field(
        default=None, description="Fit a linear model in memory by this trainer, not by the Newton solver."
    )
    learning_rate: float | None = Field(
        default=None, ge=1e-12, le=1e12, title="X", description="Plain gradient descent, with this step size."
    )
    iterations: PositiveInt | None = Field(
        default=None, title="N", description="The maximum number of steps for a linear model."
    )
    seed: int = Field(default=0, ge=0, le=2**32, title="N", description="The seed of the folds. Default: 0.")
    max_weights: PositiveInt = Field(
        default_factory=lambda: os.environ.get("LOGITSERVE_MAX_WEIGHTS", 2000),
        validate_default=True,
        title="N",
        description="Pool the rarest levels to stay within it, or else reject the model. Default: 2000.",
    )

    @field_validator("points")
    @classmethod
    def check_points(cls, text: str | None) -> str | None:
        if text is not None and not re.fullmatch(r"-?\d{1,9}(\.\d+)?(:(?=[0.]*[1-9])\d{1,9}(\.\d{1,9})?){2}", text):
            message = (
                t"{Option('points', text)} must be POINTS:ODDS:DOUBLING, such as 600:50:20, with the last two above 0."
            )
            raise make_option_error("points", message)
        return text

    @model_validator(mode="after")
    def check_combination(self) -> Self:
        if len(rules := self._list_given(_THRESHOLD_OPTIONS)) > 1:
            raise make_option_error(rules[1], t"Pass {Option(rules[0])} or {Option(rules[1])}, not both.")
        if self.terms not in (None, "linear") and (names := self._list_given(_LINEAR_OPTIONS)):
            message = t"{Option(names[0])} is for a linear model. Omit it, or omit {Option('terms', self.terms)}."
            raise make_option_error(names[0], message)
        if self.learning_rate is not None and self.trainer == "sklearn":
            message = t"{Option('learning_rate')} is for gradient descent. Omit it, or pass {Option('trainer', 'gd')}."
            raise make_option_error("learning_rate", message)
        return self

    @property
    def is_linear(self) -> bool:
        return self.terms == "linear" or bool(self._list_given(_LINEAR_OPTIONS))

    @property
    def penalty(self) -> float | None:
        """The l2 of every weight; None where the penalties are learnt."""
        if not self.is_linear:
            return None
        return DEFAULT_L2 if self.l2 is None else self.l2

    @property
    def solver(self) -> Literal["newton", "gd", "sklearn"]:
        return "gd" if self.learning_rate is not None else self.trainer or "newton"

    @property
    def threshold_rule(self) -> Literal["default", "threshold", "sensitivity", "cost_ratio"]:
        if self.cost_ratio is not None:
            return "cost_ratio"
        if self.sensitivity is not None:
            return "sensitivity"
        return "default" if self.threshold is None else "threshold"

    @property
    def fixed_threshold(self) -> float:
        """The threshold, unless `sensitivity` sets it."""
        if self.cost_ratio is not None:
            return 1 / (1 + self.cost_ratio)
        return 0.5 if self.threshold is None else self.threshold

    def apply_overrides(self, other: Self) -> Self:
        """This configuration, with each option that was set in `other`."""
        given = other.model_dump(exclude_unset=True)
        if given.keys() & set(_THRESHOLD_OPTIONS):
            given = dict.fromkeys(_THRESHOLD_OPTIONS) | given
        if other.terms not in (None, "linear"):
            given |= dict.fromkeys(_LINEAR_OPTIONS)
        elif other.is_linear and self.terms is not None:
            given["terms"] = "linear"
        return self.model_copy(update=given)

    def _list_given(self, names: tuple[str, ...]) -> list[str]:
        return [name for name in names if getattr(self, name) is not None]


class RecalibrationOptions(Options):
    """Recalibration"""

    method: Literal["intercept", "slope"] = Field(
        default="intercept", description="intercept (the default) shifts the log-odds; slope also scales them."
    )
    target: str | None = Field(default=None, title="COLUMN", description="The labels. Default: as in training.")
