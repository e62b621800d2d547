"""What the answers of both tasks share."""

from typing import Any

import msgspec


class Answer(msgspec.Struct):
    """A part of an answer, with the same fields as the service's JSON."""

    def to_dict(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)  # type: ignore[no-any-return]


class Notice(Answer):
    """A warning: the answer stands, but may not be what was meant. `code` is stable."""

    code: str
    message: str


class ModelId(Answer):
    """The model that answered."""

    name: str
    version: str
