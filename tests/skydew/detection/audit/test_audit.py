"""Audits: the draw, the estimate, and the file that a person corrects."""

import json

import geopandas
import numpy as np
import pytest
import shapely
from scipy import stats

from skydew.detection.audit import cells, sampling
from skydew.detection.audit.estimate import _student, corrected
from studies.audits import PLANS, SITES, Plan, simulate
from tests.auditing import check_cells
from tests.in_process import skydew
from tests.serving import skydew_here


def test_each_cell_is_drawn_with_its_chance():
    chances = sampling.chances_of(np.array([50, 9, 4, 4, 2, 1, 0.5]), 3, np.ones(7, bool))
    assert chances.tolist() == pytest.approx([1, *(2 * np.array([9, 4, 4, 2, 1, 0.5]) / 20.5)])
    rng = np.random.default_rng(0)
    draws = np.array([sampling.draw(chances, rng) for _ in range(4000)])
    assert np.bincount(draws.ravel()) / 4000 == pytest.approx(chances, abs=0.025)


def test_each_stratum_gets_its_share_of_the_draws():
    chances, strata = np.tile([0.1, 0.4], 8), np.arange(16) // 4
    rng = np.random.default_rng(0)
    draws = np.array([sampling.draw(chances, rng, strata) for _ in range(4000)])
    assert (np.sort(strata[draws]) == [0, 1, 2, 3]).all()
    assert np.bincount(draws.ravel()) / 4000 == pytest.approx(chances, abs=0.025)


def test_students_quantile():
    assert [_student(n) for n in (4, 7, 29)] == pytest.approx(stats.t.ppf(0.975, [4, 7, 29]), rel=0.005)


def test_the_estimate_by_hand():
    detected, true, chances = np.array([[10.0, 4, 0], [12, 3, 1], [1, 0.5, 0.1]])
    total, low, high = corrected(100, detected, true, chances)
    assert total == 100 + 2 - 1 / 0.5 + 1 / 0.1
    assert 16 <= low < total < high
    assert corrected(14, detected, true, np.ones(3)) == (16, 16, 16)


def test_agreement_in_every_checked_cell_is_not_certainty():
    _, low, high = corrected(1000, np.full(30, 5.0), np.full(30, 5.0), np.full(30, 0.15))
    assert low < 990 < 1010 < high


@pytest.mark.slow
@pytest.mark.parametrize("site", ["Dense", "Clustered", "Sparse", "Mostly empty"])
@pytest.mark.parametrize("misses", ["squares", "groups"])
def test_the_interval_holds_where_a_third_of_the_occupied_ground_has_no_detection(site, misses):
    (outcome,) = simulate(SITES[site], misses, [Plan((30,))], sites=20)
    assert outcome.covered >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("site", "widest"), [("Small", 0.15), ("Dense", 0.15), ("Clustered", 0.3), ("Sparse", 0.1)])
def test_the_interval_is_narrow_where_the_detector_is_good(site, widest):
    (outcome,) = simulate(SITES[site], "little", [Plan((30,))], sites=10)
    assert outcome.covered >= 0.9
    assert max(outcome.below, outcome.above) < widest


@pytest.mark.slow
def test_the_intervals_hold_with_zones_and_top_ups():
    for plan, outcome in zip(PLANS.values(), simulate(SITES["Clustered"], "groups", PLANS.values(), 8), strict=True):
        assert outcome.covered >= 0.9
        assert plan.zoned_from is None or outcome.zones_covered >= 0.9


def test_after_a_top_up_of_one_zone_each_cell_still_counts_once_on_average():
    weights = np.tile([9.0, 4, 2, 1], 10)
    site = sampling.Pool(np.arange(40), weights, weights.astype(int) - 1, np.ones(40), np.arange(40) // 10)
    zone = site.within(np.arange(16), site.detections[:16], np.ones(16))
    rng, counted = np.random.default_rng(0), np.zeros(40)
    for _ in range(1500):
        draws = sampling.Draws.none_of(40)
        drawn = np.concatenate([draws.add([site], 14, rng), draws.add([zone], 4, rng)])
        assert draws.numbers[drawn].tolist() == list(range(1, 19))
        counted[drawn] += 1 / draws.chances[drawn] / 1500
    assert counted == pytest.approx(1, abs=0.25)
    assert (counted[:16].mean(), counted[16:].mean()) == pytest.approx((1, 1), abs=0.03)


@pytest.fixture
def survey(tmp_path):
    """Cars in car parks, on a square kilometre. A fifth are missed, and a few detections are false."""
    rng = np.random.default_rng(1)
    centres = (rng.uniform(60, 940, (40, 1, 2)) + rng.normal(0, 15, (40, 30, 2))).reshape(-1, 2)
    centres = np.unique((centres / 6).round() * 6, axis=0) + np.array([500_000, 5_700_000])
    true = geopandas.GeoDataFrame(
        {"label": "car"}, range(len(centres)), geometry=shapely.box(*(centres - 2).T, *(centres + 2).T), crs=32631
    )
    found = true.sample(frac=0.8, random_state=0).assign(score=lambda own: rng.uniform(0.4, 1, len(own)))
    found.loc[found.index[:25], "geometry"] = found.geometry[:25].translate(3, 3)
    found.to_crs(4326).to_file(tmp_path / "found.gpkg")
    halves = [shapely.box(x, 5_700_000, x + 500, 5_701_000) for x in (500_000, 500_500, 509_000)]
    geopandas.GeoDataFrame({"plot": list("WEX")}, geometry=halves, crs=32631).to_file(tmp_path / "plots.gpkg")
    geopandas.GeoSeries(halves[:2], crs=32631).to_file(tmp_path / "area.gpkg")
    return true, found


def audit(folder, *arguments):
    return skydew_here("audit", *arguments, cwd=folder)


@pytest.mark.slow
def test_a_checked_audit_corrects_the_total_and_each_polygons(survey, tmp_path):
    true, found = survey
    audit(tmp_path, "found.gpkg", "-o", "audit.gpkg", "--area=area.gpkg", "--unsure=5")
    drawn = geopandas.read_file(tmp_path / "audit.gpkg", layer="cells")
    assert drawn.chosen_as.value_counts().to_dict() == {"sample": 30, "unsure": 5}
    assert "no cell is checked" in skydew("audit", tmp_path / "audit.gpkg", succeeds=False).stderr
    check_cells(tmp_path / "audit.gpkg", true)

    told = json.loads(audit(tmp_path, "audit.gpkg", "--json"))["classes"]["car"]
    assert told["detected"] == len(found) < told["low"] <= len(true) <= told["high"]
    assert (told["precision"], told["recall"]) == pytest.approx(
        (1 - 25 / len(found), (len(found) - 25) / len(true)), abs=0.07
    )
    assert f"{told['low']:,} to {told['high']:,}" in audit(tmp_path, "audit.gpkg")

    audit(tmp_path, "audit.gpkg", "--count-by=plots.gpkg", "-o", "counts.geojson")
    west, east, far = geopandas.read_file(tmp_path / "counts.geojson").itertuples()
    assert west.car_low <= (true.centroid.x <= 500_500).sum() <= west.car_high
    assert west.car_total + east.car_total == pytest.approx(told["total"], abs=1)
    assert np.isnan(far.car_total)

    # Whatever the unsure cells hold, the estimate is the same.
    unsure = drawn[drawn.chosen_as == "unsure"].union_all()
    check_cells(tmp_path / "audit.gpkg", true[~true.centroid.within(unsure)])
    assert json.loads(audit(tmp_path, "audit.gpkg", "--json"))["classes"]["car"]["total"] == told["total"]


@pytest.mark.slow
def test_stopping_early_is_fair_and_skipping_is_flagged(survey, tmp_path):
    audit(tmp_path, "found.gpkg", "-o", "audit.gpkg", "--area=area.gpkg")
    check_cells(tmp_path / "audit.gpkg", survey[0], which="cell <= 15")
    early = json.loads(audit(tmp_path, "audit.gpkg", "--json"))
    assert (early["checked"], early["warnings"]) == (15, [])
    assert early["classes"]["car"]["low"] <= len(survey[0]) <= early["classes"]["car"]["high"]
    check_cells(tmp_path / "audit.gpkg", survey[0], which="cell != 3")
    assert "skipped" in json.loads(audit(tmp_path, "audit.gpkg", "--json"))["warnings"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["found.gpkg", "-o", "audit.gpkg"], "--area"),
        (["found.gpkg", "-o", "plots.gpkg", "--area=area.gpkg"], "exists"),
        (["plots.gpkg", "-o", "audit.gpkg"], "no label and score"),
        (["found.gpkg"], "is not an audit"),
    ],
)
def test_a_bad_start_names_its_cause(survey, tmp_path, arguments, cause):
    assert cause in skydew("audit", *arguments, cwd=tmp_path, succeeds=False).stderr


@pytest.mark.parametrize("count", [2, 12, 30, 60])
def test_joining_blank_squares_leaves_a_cell_for_every_draw(count):
    centres = np.array([[5.0, 5], [55, 95], [155, 45]])
    division = cells.divide(shapely.box(0, 0, 200, 200), centres, np.ones(3), 4.5, count)
    assert count <= len(division.pool.cells) < count + 10
    assert (
        len(sampling.Draws.none_of(len(division.pool.cells)).add([division.pool], count, np.random.default_rng(0)))
        == count
    )
    assert division.pool.areas[division.holding(centres)] == pytest.approx(division.grid.side**2, rel=0.01)


def test_no_cell_is_a_sliver():
    division = cells.divide(shapely.box(0, 0, 200.1, 200), np.array([[5.0, 5]]), np.ones(1), 4.5, 30, side=25)
    assert division.pool.areas == pytest.approx(np.full(64, 625), rel=0.01)
