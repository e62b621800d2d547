"""A ranker's recipe."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt

from skydew.models.recipe import BaseRecipe, Provenance
from skydew.validation import StrictModel


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


Paths = Annotated[list[Path], BeforeValidator(_as_list)]


class Data(Provenance):
    """Which searches are learnt from."""

    logs: Paths = Field(min_length=1)
    """Files, or folders of them."""
    validation: Paths = Field(default_factory=list)
    """By default, the latest `validation_share` of the logs."""
    validation_share: float = Field(0.15, gt=0, lt=1)
    kind: Literal["exact", "fuzzy", "all"] = "all"
    exact_share: float = Field(0.0, ge=0, lt=1)
    """With `kind = "fuzzy"`, the share of each batch that is exact searches all the same."""
    max_searches: PositiveInt | None = None
    """Learn only from the latest so many."""
    features: list[str] | None = None
    """The extra features to declare, as `candidate.NAME` and so on. By default, all in the logs."""
    max_candidates: int = Field(200, ge=2)
    """A longer list is sampled in training, after its features are computed."""


class Architecture(StrictModel):
    """Teacher and student differ only in this."""

    hidden: list[PositiveInt] = Field([64, 32], min_length=1)
    embedding: PositiveInt = 4
    dropout: float = Field(0.0, ge=0, lt=1)
    monotone: bool = True
    """Price, duration and stops can only lower a score. Turn it off for a teacher."""


class Feedback(StrictModel):
    """How clicks and bookings are learnt from."""

    position_bias: bool = True
    auxiliary_weight: NonNegativeFloat = 0.1
    """Of the heads that predict clicks and bookings."""
    blanking: float = Field(0.15, ge=0, lt=1)
    """How often a search loses each optional group of features, so that requests may omit them."""


class Distillation(StrictModel):
    """SkyDistill. A weight of 0 switches its term off."""

    teacher: Path
    soft_weight: NonNegativeFloat = 1.0
    hint_weight: NonNegativeFloat = 0.01
    pair_weight: NonNegativeFloat = 0.1
    temperature: float = Field(1.5, ge=1)
    alpha: NonNegativeFloat = 1.0
    """α₀"""
    gamma: NonNegativeFloat = 2.0
    """γ; 0 fixes α at α₀."""


class RankerRecipe(BaseRecipe):
    """Without `distillation` it trains a teacher, or a student alone."""

    task: Literal["ranker"]
    data: Data
    network: Architecture = Architecture()
    feedback: Feedback = Feedback()
    distillation: Distillation | None = None
