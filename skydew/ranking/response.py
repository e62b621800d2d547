"""What a ranking answers."""

from skydew.answers import Answer, ModelId, Notice


class Ranked(Answer, gc=False, omit_defaults=True):
    """`unmet` names what the candidate breaks of the query. Scores compare among those that meet it."""

    id: str | int
    score: float
    probability: float
    unmet: list[str]
    explanation: dict[str, float] | None = None
    moved_by: list[str] | None = None
    """The rules and caps that moved it, such as `pin` or `max_per_carrier`."""


class RankResponse(Answer, eq=False):
    """Pinned candidates come first, then those that meet the query, those within `diversity`, by score, and by id."""

    model: ModelId
    warnings: list[Notice]
    ranking: list[Ranked]
    search_id: str | int = ""
    explored: bool = False
    """Whether the order was drawn at random, to learn from."""

    def __eq__(self, other: object) -> bool:
        """Without `search_id`, which is made up anew for each answer."""
        if not isinstance(other, RankResponse):
            return NotImplemented
        return (self.model, self.warnings, self.ranking) == (other.model, other.warnings, other.ranking)
