"""The recipe that suits a user's labels."""

import numpy as np
import pytest

from skydew.cli.starting import init
from skydew.models.detector.starting import choose_scale
from skydew.models.training import read_recipe
from tests.pictures import write_squares

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("lengths", "scale"), [((30, 200), 0.625), ((8, 20), 1.5), ((300, 640), 0.25)])
def test_the_scale_suits_the_objects(lengths, scale):
    assert choose_scale(np.repeat(lengths, 9)) == scale


@pytest.mark.parametrize(
    ("objects", "options", "wanted"),
    [
        (20, {}, (True, 4)),
        (50, {}, (False, 8)),
        (20, {"start": "scratch"}, (False, 8)),
        (20, {"keep_classes": True}, (False, 8)),
    ],
)
def test_few_labels_keep_the_statistics_of_the_start_in_smaller_batches(tmp_path, objects, options, wanted):
    init("detector", write_squares(tmp_path, objects // 2, 0), tmp_path / "recipe.toml", **options)
    recipe = read_recipe(tmp_path / "recipe.toml")
    assert (recipe.keep_statistics, recipe.training.batch_size) == wanted
    assert recipe.keep_classes == ("keep_classes" in options)
