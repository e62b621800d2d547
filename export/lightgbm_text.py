"""Reading a model that LightGBM's `save_model` wrote. It needs no LightGBM."""

import codecs
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from skydew.errors import InvalidValueError

_STARTS = (b"tree\n", b"tree\r\n")
_SUFFIXES = (".txt", ".json", ".pkl", ".pickle", ".joblib")
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_MISSING_TYPES = ("none", "zero", "nan")


class Split(NamedTuple):
    """A child from 0 up is another split, and a negative one is the leaf `~child`."""

    feature: int
    left: int
    right: int
    threshold: float
    """A number up to this goes left."""
    categories: list[int] | None
    """In its place, the codes that go left. Any other, and a missing one, goes right."""
    missing: str
    """What counts as missing: `nan`; `zero`, which is 0 and NaN; or `none`, where NaN counts as 0."""
    missing_goes_left: bool


class Tree(NamedTuple):
    splits: list[Split]
    leaves: list[float]


class Forest(NamedTuple):
    features: list[str]
    categories: dict[int, dict[int, Any]]
    """Of each categorical feature, the value that each code stands for."""
    trees: list[Tree]
    objective: str


def _fields(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.splitlines())}


def _codes(words: list[int]) -> list[int]:
    """Of a bit set in words of 32 bits."""
    return [32 * index + bit for index, word in enumerate(words) if word for bit in range(32) if word >> bit & 1]


def _tree(fields: dict[str, str], scale: float) -> Tree:
    def whole(key: str) -> list[int]:
        return list(map(int, fields.get(key, "").split()))

    if fields.get("is_linear", "0") != "0":
        raise InvalidValueError("has linear trees, which cannot be imported; train it without linear_tree")
    bounds, words, splits = whole("cat_boundaries"), whole("cat_threshold"), []
    columns = (whole(key) for key in ("split_feature", "left_child", "right_child", "decision_type"))
    for feature, left, right, kind, text in zip(*columns, fields.get("threshold", "").split(), strict=True):
        threshold = float(text)
        codes = _codes(words[bounds[int(threshold)] : bounds[int(threshold) + 1]]) if kind & _CATEGORICAL else None
        missing = _MISSING_TYPES[kind >> 2 & 3]
        missing_goes_left = threshold >= 0 if missing == "none" else bool(kind & _DEFAULT_LEFT)
        splits.append(Split(feature, left, right, threshold, codes, missing, missing_goes_left))
    leaves = [scale * float(value) for value in fields["leaf_value"].split()]
    children = sorted(child for split in splits for child in (split.left, split.right))
    if len(leaves) != len(splits) + 1 or (splits and children != [*range(-len(leaves), 0), *range(1, len(splits))]):
        raise ValueError("a tree's nodes do not fit together")
    return Tree(splits, leaves)


def _categories(ranges: list[str], tail: str) -> dict[int, dict[int, Any]]:
    """`ranges` say for each feature `[least:most]`, or its codes as `2:0:1`, or `none` if it never varied."""
    codes = {
        index: [code for code in map(int, text.split(":")) if code >= 0]
        for index, text in enumerate(ranges)
        if text != "none" and not text.startswith("[")
    }
    stored = re.search(r"^pandas_categorical:(.*)", tail, re.MULTILINE)
    values = json.loads(stored[1]) if stored else None
    if not values:
        return {index: {code: code for code in each} for index, each in codes.items()}
    # A data frame's categories are stored in the order of their columns, without saying which those were.
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]", tail, re.MULTILINE)
    columns = sorted({*codes, *map(int, declared[1].split(",") if declared else ())})
    named = {index: dict(enumerate(each)) for index, each in zip(columns, values, strict=False)}
    if len(columns) != len(values) or any(not named[index].keys() >= set(each) for index, each in codes.items()):
        raise InvalidValueError(
            "does not say which of its columns were pandas categories, as some are ordered or others were listed in "
            "categorical_feature; train it with all categorical columns as unordered categories, or all as codes"
        )
    return named


def _forest(text: str) -> Forest:
    body, end, tail = text.partition("\nend of trees")
    if not end:
        raise ValueError("it is cut short")
    head, *blocks = re.split(r"^Tree=\d+$", body, flags=re.MULTILINE)
    header = _fields(head)
    if header["num_tree_per_iteration"] != "1":
        raise InvalidValueError("gives several scores a row, as a multiclass model does; a ranker gives one")
    if not blocks:
        raise ValueError("it has no trees")
    scale = 1 / len(blocks) if "average_output" in header else 1.0
    features = header["feature_names"].split(" ")
    categories = _categories(header["feature_infos"].split(), tail)
    trees = [_tree(_fields(block), scale) for block in blocks]
    for split in (split for tree in trees for split in tree.splits):
        if not 0 <= split.feature < len(features) or (split.categories is not None) != (split.feature in categories):
            raise ValueError("a split does not fit its feature")
    return Forest(features, categories, trees, header.get("objective", "custom").split(" ")[0])


def is_lightgbm(path: Path) -> bool:
    """Also true of the other files that such a model is kept in, so that `read_forest` can say what to do."""
    with path.open("rb") as file:
        return file.read(16).removeprefix(codecs.BOM_UTF8).startswith(_STARTS) or path.suffix.lower() in _SUFFIXES


def read_forest(content: bytes) -> Forest:
    if not content.removeprefix(codecs.BOM_UTF8).startswith(_STARTS):
        raise InvalidValueError('is not a LightGBM model in text; write one with booster.save_model("model.txt")')
    try:
        return _forest(content.decode("utf-8-sig").replace("\r\n", "\n"))
    except InvalidValueError:
        raise
    except (ValueError, LookupError, TypeError) as error:
        raise InvalidValueError(f"is not a whole LightGBM model ({error}); save it again with save_model") from error
