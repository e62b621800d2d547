"""A bundle's inputs."""

import json
import shutil

import pytest

from skydew import Ranker
from skydew.errors import BundleError, InvalidValueError
from skydew.ranking.candidates.shortlist import Shortlist
from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.features.spec import FeatureSpec
from skydew.ranking.request import Query, RankRequest, User, parse
from tests.serving import PRETRAINED


def test_a_bundle_with_a_column_that_is_not_made_is_refused(tmp_path):
    manifest = shutil.copytree(PRETRAINED / "ranker", tmp_path / "ranker") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text())).replace("place.winter", "place.monsoon"))
    with pytest.raises(BundleError, match=r"no column place\.monsoon"):
        Ranker.load(manifest.parent)


@pytest.mark.parametrize(
    ("imported", "more", "own", "field"),
    [
        (False, {}, {"Bag Fee": "12 kg"}, "candidates[1].features.Bag Fee"),
        (False, {}, {"v": [1, 2, 3]}, "candidates[1].features.v"),
        (False, {"user": {"features": {"age": "old"}}}, {"age": 3}, "user.features.age"),
        (True, {}, {"Seat Pitch": "wide"}, "candidates[1].features.Seat Pitch"),
        (True, {"query": {"features": {"seat_pitch": "wide"}}}, {"seat_pitch": None}, "query.features.seat_pitch"),
    ],
)
def test_a_feature_of_the_wrong_kind_is_named_as_the_request_spelt_it(imported, more, own, field):
    numbers = dict.fromkeys(["candidate.bag fee", "candidate.seat_pitch", "user.age"], "number")
    inputs = {"extras": numbers | {"candidate.v": "vector"}, "lengths": {"candidate.v": 2}}
    spec = FeatureSpec(flights=False, imported=imported, context=[], costs=[], categories={}, **inputs)
    request = parse({"candidates": [{"id": "z"}, {"id": "a", "features": own}]} | more, RankRequest)
    # The ranker sorts the candidates by id, so their rows are not their places in the request.
    table = CandidateTable.of(request.candidates[::-1], [1, 0])
    shortlist = Shortlist(table, request.query or Query(), request.user or User(), False)
    with pytest.raises(InvalidValueError, match="is declared as") as raised:
        spec.matrix(shortlist)
    assert raised.value.field == field
