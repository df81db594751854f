"""The types of term. Each is a product of one or two margins, and a margin is a basis of one field.

Every basis is uncentred and local: a row has the same few non-zeros in a term, however many columns the term has.
"""

from abc import abstractmethod
from itertools import pairwise
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from logitserve.model.bases import Basis, LevelsBasis, LinearBasis, MissingBasis, SpecialBasis, SplineBasis, StepsBasis
from logitserve.model.features import MAX_MAGNITUDE, POOLED_LEVEL, UNBOUNDED, Category, Feature, FrozenModel, Number
from logitserve.model.names import format_number

type Shape = Literal["levels", "line", "steps", "curve"]


class Column(NamedTuple):
    """One column of a margin, as a reader would name it."""

    kind: Literal["slope", "missing", "level", "special", "step", "knot"]
    field: str  # with its transform, as in `log(dose)`, if `value` or the slope is on that scale
    value: str | float | None  # the level, the code, the knot, or the step's lower cut (None for the lowest step)
    name: str


def list_level_names(feature: Category) -> list[str | None]:
    """The level of each column of `Levels`; None for a missing value."""
    return [*feature.levels, *([POOLED_LEVEL] if feature.pooled else []), *([None] if feature.nullable else [])]


def format_level_term(field: str, level: str | None) -> str:
    return f"{field} (missing)" if level is None else f"{field}={level}"


class _Margin(FrozenModel):
    basis: ClassVar[type[Basis]]
    shape: ClassVar[Shape]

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
        """The range to which a number is clipped, on the model's scale. None if it reads no number's value."""
        return None

    @property
    def is_bounded(self) -> bool:
        """Whether its columns lie within 0 to 1."""
        return True

    @property
    def breakpoints(self) -> tuple[float, ...]:
        """The numbers at which a plot of it needs a point: where it bends, and on each side of a step."""
        return self.domain or ()

    def fits(self, feature: Feature) -> bool:
        return isinstance(feature, Number)

    @abstractmethod
    def list_columns(self, feature: Feature) -> list[Column]: ...

    def get_reference_column(self, feature: Feature) -> int | None:
        """If exactly one column is 1 in every row, the column that the others are compared with."""
        return None


class Linear(_Margin):
    """One column: (x − centre) / scale, after x is clipped."""

    basis = LinearBasis
    shape = "line"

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

    def list_columns(self, feature: Feature) -> list[Column]:
        return [Column("slope", feature.scaled_name, None, feature.scaled_name)]


class MissingIndicator(_Margin):
    """One column: 1 where a number is missing."""

    basis = MissingBasis
    shape = "levels"

    type: Literal["missing"] = "missing"

    @property
    def name(self) -> str:
        return format_level_term(self.field, None)

    def list_columns(self, feature: Feature) -> list[Column]:
        return [Column("missing", self.field, None, self.name)]


class SpecialCodes(_Margin):
    """One indicator column for each of a number's special codes. Its other margins read the imputer's mean there."""

    basis = SpecialBasis
    shape = "levels"

    type: Literal["special"] = "special"
    codes: tuple[float, ...] = Field(min_length=1)

    @property
    def name(self) -> str:
        return f"{self.field} (special)"

    @property
    def column_count(self) -> int:
        return len(self.codes)

    def fits(self, feature: Feature) -> bool:
        return isinstance(feature, Number) and set(self.codes) <= set(feature.special)

    def list_columns(self, feature: Feature) -> list[Column]:
        return [Column("special", self.field, code, f"{self.field}={format_number(code)}") for code in self.codes]


class Levels(_Margin):
    """One indicator column for each level, the pooled one included, then one for a missing value if `nullable`."""

    basis = LevelsBasis
    shape = "levels"

    type: Literal["levels"] = "levels"
    level_count: int = Field(ge=1)
    nullable: bool = False

    @classmethod
    def from_feature(cls, feature: Category) -> Self:
        return cls(field=feature.name, level_count=feature.level_count, nullable=feature.nullable)

    @property
    def column_count(self) -> int:
        return self.level_count + self.nullable

    def fits(self, feature: Feature) -> bool:
        return isinstance(feature, Category) and self == self.from_feature(feature)

    def list_columns(self, feature: Feature) -> list[Column]:
        assert isinstance(feature, Category)
        return [
            Column("missing" if level is None else "level", self.field, level, format_level_term(self.field, level))
            for level in list_level_names(feature)
        ]

    def get_reference_column(self, feature: Feature) -> int:
        assert isinstance(feature, Category)
        return feature.levels.index(feature.reference)


class Steps(_Margin):
    """One indicator column for each interval between `cuts`. A cut belongs to the step above it."""

    basis = StepsBasis
    shape = "steps"

    type: Literal["steps"] = "steps"
    cuts: tuple[float, ...]

    @property
    def column_count(self) -> int:
        return len(self.cuts) + 1

    @property
    def domain(self) -> tuple[float, float]:
        return UNBOUNDED

    @property
    def breakpoints(self) -> tuple[float, ...]:
        return *self.cuts, *np.nextafter(self.cuts, -np.inf).tolist()

    def fits(self, feature: Feature) -> bool:
        """A transform would not change the steps, and its rounding could move a value across a cut."""
        return isinstance(feature, Number) and feature.transform is None

    def list_columns(self, feature: Feature) -> list[Column]:
        lowers = ["", *(f"{format_number(cut)}<=" for cut in self.cuts)]
        uppers = [*(f"<{format_number(cut)}" for cut in self.cuts), ""]
        return [
            Column("step", self.field, cut, f"{lower}{self.field}{upper}")
            for cut, lower, upper in zip([None, *self.cuts], lowers, uppers, strict=True)
        ]

    def get_reference_column(self, feature: Feature) -> int:
        return 0

    @model_validator(mode="after")
    def _check_cuts(self) -> Self:
        if any(left >= right for left, right in pairwise(self.cuts)):
            raise ValueError(f"the cuts of {self.field} must be strictly increasing")
        return self


class Spline(_Margin):
    """A piecewise polynomial in the Bernstein basis, in which adjacent segments share the column of their knot.

    Degree 1 gives hat functions, whose weights are the values at the knots. Degree 0 gives one indicator for each
    segment, which includes its lower knot.
    """

    basis = SplineBasis
    shape = "curve"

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

    @property
    def breakpoints(self) -> tuple[float, ...]:
        return *self.knots, *(np.nextafter(self.knots, -np.inf).tolist() if self.degree == 0 else [])

    def list_columns(self, feature: Feature) -> list[Column]:
        """Above degree 1, the columns between two knots are those of evenly spaced control points."""
        indices = np.arange(self.column_count) / max(self.degree, 1)
        points, name = np.interp(indices, np.arange(len(self.knots)), self.knots).tolist(), feature.scaled_name
        return [Column("knot", name, point, f"{name} at {point:.6g}") for point in points]

    @model_validator(mode="after")
    def _check_knots(self) -> Self:
        if any(left >= right for left, right in pairwise(self.knots)):
            raise ValueError(f"the knots of {self.field} must be strictly increasing")
        return self


Margin = Annotated[Linear | MissingIndicator | SpecialCodes | Levels | Steps | Spline, Field(discriminator="type")]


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


ModelTerm = Annotated[Margin | Interaction, Field(discriminator="type")]
