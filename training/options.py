"""How a model is fitted and validated."""

import os
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from logitserve.messages import Option
from logitserve.options import Options, Probability, Repeatable, make_option_error

DEFAULT_L2 = 0.16  # a normal prior with standard deviation 2.5 on each weight
_LINEAR_OPTIONS = ("trainer", "l2", "learning_rate", "iterations")  # Each implies terms="linear".


class TrainingConfig(Options):
    """Method"""

    terms: Literal["auto", "linear"] | None = Field(
        default=None, description="auto selects splines and interactions. Default: auto, but linear for exam and tumor."
    )
    spline: Repeatable = Field(default=[], title="COLUMN", description="Always fit a curve for it. Repeatable.")
    interaction: Repeatable = Field(default=[], title="A:B", description="Always fit this interaction. Repeatable.")
    linear: Repeatable = Field(
        default=[], title="COLUMN", description="Select no spline or interaction for it. Repeatable."
    )
    threshold: Probability | None = Field(
        default=None, title="P", description="Predict the positive class from this probability up."
    )
    sensitivity: Probability | None = Field(
        default=None, title="P", description="Set the threshold to detect this fraction of positives."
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
        description="Reject a larger model. Default: 2000.",
    )

    @model_validator(mode="after")
    def check_combination(self) -> Self:
        if self.threshold is not None and self.sensitivity is not None:
            raise make_option_error("sensitivity", t"Pass {Option('threshold')} or {Option('sensitivity')}, not both.")
        if self.terms == "auto" and (names := self._list_linear_options()):
            message = t"{Option(names[0])} is for a linear model. Omit it, or omit {Option('terms', 'auto')}."
            raise make_option_error(names[0], message)
        if self.learning_rate is not None and self.trainer == "sklearn":
            message = t"{Option('learning_rate')} is for gradient descent. Omit it, or pass {Option('trainer', 'gd')}."
            raise make_option_error("learning_rate", message)
        return self

    @property
    def is_linear(self) -> bool:
        return self.terms == "linear" or bool(self._list_linear_options())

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
    def threshold_rule(self) -> Literal["default", "threshold", "sensitivity"]:
        if self.sensitivity is not None:
            return "sensitivity"
        return "default" if self.threshold is None else "threshold"

    def override(self, other: Self) -> Self:
        """This configuration, with each option that was set in `other`."""
        given = other.model_dump(exclude_unset=True)
        if given.keys() & {"threshold", "sensitivity"}:
            given = {"threshold": None, "sensitivity": None} | given
        if other.terms == "auto":
            given |= dict.fromkeys(_LINEAR_OPTIONS)
        return self.model_copy(update=given)

    def _list_linear_options(self) -> list[str]:
        return [name for name in _LINEAR_OPTIONS if getattr(self, name) is not None]
