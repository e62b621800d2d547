"""What a ranking answers."""

from skydew.answers import Answer, ModelId, Notice


class Ranked(Answer, gc=False):
    """`unmet` names the query's fields that the candidate breaks. Scores compare within one response."""

    id: str
    score: float
    probability: float
    unmet: list[str]


class RankResponse(Answer):
    """Candidates that meet the query come first, then by score, then by id."""

    model: ModelId
    warnings: list[Notice]
    ranking: list[Ranked]
