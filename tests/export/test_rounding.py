import numpy as np
import pytest

from skydew.export.rounding import round_weights


def test_the_weight_nearest_a_tie_makes_up_the_sum():
    exact = np.array([0.4, 1.3, -2.0, 5.2]).reshape(1, 1, 2, 2)
    assert round_weights(exact).ravel().tolist() == [1, 1, -2, 5]


@pytest.mark.parametrize("side", [1, 3])
def test_errors_cancel_and_stay_within_a_step(side):
    rng = np.random.default_rng(0)
    exact = rng.normal(0, 40, (16, 32, side, side)).clip(-64, 64) * (rng.random((16, 32, side, side)) < 0.8)
    rounded = round_weights(exact)
    errors = rounded - exact
    assert (rounded == rounded.round()).all()
    assert np.abs(errors).max() < 1
    assert np.abs(errors.sum(axis=(2, 3))).max() <= 1
    assert np.abs(errors.sum(axis=(1, 2, 3))).max() <= 0.5
