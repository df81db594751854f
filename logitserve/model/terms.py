"""The types of term. Each is a product of one or two margins, and a margin is a basis of one field.

Every basis is uncentred and local: a row has the same few non-zeros in a term, however many columns the term has.
"""

from itertools import pairwise
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from logitserve.model.bases import Basis, LevelsBasis, LinearBasis, MissingBasis, SplineBasis
from logitserve.model.features import MAX_MAGNITUDE, Category, FrozenModel

POOLED_LEVEL = "(other)"
UNBOUNDED = (-MAX_MAGNITUDE, MAX_MAGNITUDE)


class _Margin(FrozenModel):
    feature_types: ClassVar[tuple[str, ...]] = ("number",)
    basis: ClassVar[type[Basis]]

    field: str

    @property
    def name(self) -> str:
        return self.field

    @property
    def fields(self) -> tuple[str, ...]:
        return (self.field,)

    @property
    def margins(self) -> tuple[Self]:
        return (self,)

    @property
    def column_count(self) -> int:
        return 1

    @property
    def nonzero_count(self) -> int:
        """The most columns in which one row is not zero."""
        return 1

    @property
    def domain(self) -> tuple[float, float] | None:
        """The range to which a number is clipped. None if the margin does not depend on a number's value."""
        return None

    @property
    def is_bounded(self) -> bool:
        """Whether its columns lie within 0 to 1."""
        return True


class Linear(_Margin):
    """One column: (x − centre) / scale, after x is clipped."""

    basis = LinearBasis

    type: Literal["linear"] = "linear"
    centre: float = 0.0
    scale: float = Field(default=1.0, gt=0)
    clip: tuple[float, float] | None = None

    @property
    def domain(self) -> tuple[float, float]:
        return self.clip or UNBOUNDED

    @property
    def is_bounded(self) -> bool:
        return False


class MissingIndicator(_Margin):
    """One column: 1 where a number is missing."""

    basis = MissingBasis

    type: Literal["missing"] = "missing"

    @property
    def name(self) -> str:
        return f"{self.field} (missing)"


class Levels(_Margin):
    """One indicator column for each level, the pooled one included, then one for a missing value if `nullable`."""

    feature_types = ("category", "boolean")
    basis = LevelsBasis

    type: Literal["levels"] = "levels"
    level_count: int = Field(ge=1)
    nullable: bool = False

    @classmethod
    def from_feature(cls, feature: Category) -> Self:
        return cls(field=feature.name, level_count=feature.level_count, nullable=feature.nullable)

    @property
    def column_count(self) -> int:
        return self.level_count + self.nullable


class Spline(_Margin):
    """A piecewise polynomial in the Bernstein basis, in which adjacent segments share the column of their knot.

    Degree 1 gives hat functions, whose weights are the values at the knots. Degree 0 gives one indicator for each
    segment, which includes its lower knot.
    """

    basis = SplineBasis

    type: Literal["spline"] = "spline"
    knots: tuple[float, ...] = Field(min_length=2)
    degree: int = Field(default=1, ge=0, le=5)
    extrapolation: Literal["constant", "polynomial", "periodic"] = "constant"

    @property
    def column_count(self) -> int:
        return (len(self.knots) - 2) * max(self.degree, 1) + self.degree + 1

    @property
    def nonzero_count(self) -> int:
        return self.degree + 1

    @property
    def domain(self) -> tuple[float, float]:
        low, high = self.knots[0], self.knots[-1]
        if self.extrapolation == "constant":
            return low, high
        # Within this distance, a polynomial and its variance stay finite.
        distance = (high - low) * 1e10 if self.extrapolation == "polynomial" else MAX_MAGNITUDE
        return low - distance, high + distance

    @property
    def is_bounded(self) -> bool:
        return self.extrapolation != "polynomial"

    @model_validator(mode="after")
    def _check_knots(self) -> Self:
        if any(left >= right for left, right in pairwise(self.knots)):
            raise ValueError(f"the knots of {self.field} must be strictly increasing")
        return self


Margin = Annotated[Linear | MissingIndicator | Levels | Spline, Field(discriminator="type")]


class Interaction(FrozenModel):
    """A tensor product: column i × second.column_count + j is column i of `first` times column j of `second`."""

    type: Literal["interaction"] = "interaction"
    first: Margin
    second: Margin

    @property
    def name(self) -> str:
        return f"{self.first.name}:{self.second.name}"

    @property
    def fields(self) -> tuple[str, ...]:
        return self.first.field, self.second.field

    @property
    def margins(self) -> tuple[Margin, Margin]:
        return self.first, self.second

    @property
    def column_count(self) -> int:
        return self.first.column_count * self.second.column_count


ModelTerm = Annotated[Linear | MissingIndicator | Levels | Spline | Interaction, Field(discriminator="type")]
