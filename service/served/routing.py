"""`routing.toml`: which models answer a route, in what shares, and which shadows them."""

import hashlib
import math
import random
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from skydew.bundle import Task
from skydew.errors import InvalidValueError
from skydew.validation import StrictModel, validated

ROUTING_FILE = "routing.toml"
ENDPOINTS: dict[Task, str] = {"detector": "detect", "ranker": "rank"}
"""A task's default model is the folder of that name."""


class Split(StrictModel):
    shares: dict[str, Annotated[float, Field(ge=0, le=1e9)]] | None = None
    shadow: str | None = None


class Routing(StrictModel):
    detect: Split = Split()
    rank: Split = Split()

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            document = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
        except (tomllib.TOMLDecodeError, UnicodeError, OSError) as error:
            raise InvalidValueError(f"{path} cannot be read as TOML in UTF-8: {error}") from error
        return validated(cls, document, path)

    def of(self, task: Task) -> Split:
        split: Split = getattr(self, ENDPOINTS[task])
        return split

    def shares(self, task: Task) -> dict[str, float]:
        """Of the models that get requests; they sum to 1."""
        shares = self.of(task).shares or {task: 1.0}
        return {name: share / sum(shares.values()) for name, share in shares.items() if share}

    def names(self, task: Task) -> list[str]:
        """The models that it needs."""
        split = self.of(task)
        return [*(self.shares(task) if split.shares else ()), *filter(None, [split.shadow])]

    def check(self, tasks: Mapping[str, Task]) -> None:
        """`tasks` are those of the loaded models."""
        for task, endpoint in ENDPOINTS.items():
            if self.of(task).shares is not None and not any((self.of(task).shares or {}).values()):
                raise InvalidValueError(f"{ROUTING_FILE}: [{endpoint}] gives no model a share above 0")
            if missing := [name for name in self.names(task) if tasks.get(name) != task]:
                raise InvalidValueError(f"{ROUTING_FILE}: [{endpoint}] names {missing[0]}, which is no loaded {task}")


def pick(shares: Mapping[str, float], key: str | None) -> str:
    """Weighted rendezvous hashing: a key gets the same model on every replica, and keeps one whose share grows."""
    if key is None:
        return random.choices(list(shares), list(shares.values()))[0]

    def claim(name: str) -> float:
        digest = hashlib.blake2b(f"{name}\0{key}".encode(errors="replace"), digest_size=6).digest()
        return shares[name] / -math.log((int.from_bytes(digest) + 0.5) / 2**48)

    return max(shares, key=claim)
