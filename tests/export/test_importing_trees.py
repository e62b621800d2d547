"""An imported LightGBM model, against LightGBM's own predictions."""

import json
import re

import lightgbm
import numpy as np
import pandas
import pytest

from skydew import Ranker
from skydew.errors import InvalidValueError
from skydew.export.importing_trees import import_trees
from skydew.models.ranker.logs.writing import write_log
from skydew.models.training import train
from skydew.ranking.sample import sample_search
from tests.models.ranker.tiny_runs import recipe, scores, searches
from tests.serving import skydew_here

pytestmark = pytest.mark.slow

NAMES = ["Price", "with gaps", "zeros", "epoch", "hotel", "cabin", "constant"]


def table(count, seed):
    rng = np.random.default_rng(seed)
    # In float32, the times would all be one number.
    columns = [rng.normal(size=count), rng.normal(size=count), rng.integers(-2, 3, count), 1.8e9 + rng.random(count)]
    rows = np.column_stack([*columns, rng.integers(0, 150, count), rng.integers(0, 3, count), np.ones(count)])
    rows[rng.random(count) < 0.2, 1] = np.nan
    rows[rng.random(count) < 0.1, 5] = np.nan
    return rows


def trained(rounds=30, **settings):
    rows = table(3000, 0)
    liking = np.nan_to_num(rows[:, 1], nan=2) - rows[:, 0] + (rows[:, 2] == 0) + 2 * (rows[:, 3] % 1)
    liking += np.sin(rows[:, 4] * 7) + (rows[:, 5] == 1)
    data = lightgbm.Dataset(
        rows, liking.clip(0, 4).round(), group=[20] * 150, feature_name=NAMES, categorical_feature=[4, 5]
    )
    common = {"objective": "lambdarank", "verbose": -1, "num_threads": 1, "min_data_per_group": 5, "cat_smooth": 1}
    return lightgbm.train(common | settings, data, rounds)


def imported(folder, text):
    (folder / "model.txt").write_text(text, newline="")
    import_trees(folder / "model.txt", folder / "bundle")
    return Ranker.load(folder / "bundle")


def request_of(rows):
    listed = [{k: v for k, v in zip(NAMES, row, strict=True) if v == v} for row in np.asarray(rows).tolist()]
    return {"candidates": [{"id": number, "features": each} for number, each in enumerate(listed)]}


def scores_of(ranker, request):
    return [row.score for row in sorted(ranker.rank(request).ranking, key=lambda row: row.id)]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"objective": "regression", "boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5},
        {"objective": "regression", "min_gain_to_split": 1e9},
    ],
)
def test_its_scores_are_lightgbms_own(tmp_path, settings):
    model, rows = trained(**settings), table(600, 1)
    rng = np.random.default_rng(2)
    for value in (np.nan, 0, -1, 5000):
        rows[rng.random(rows.shape) < 0.03] = value
    root = model.dump_model()["tree_info"][0]["tree_structure"]
    if root.get("decision_type") == "<=":
        rows[:2, root["split_feature"]] = root["threshold"], np.nextafter(root["threshold"], np.inf)
    ranker = imported(tmp_path, model.model_to_string())
    assert scores_of(ranker, request_of(rows)) == pytest.approx(model.predict(rows), abs=1e-5)


def test_a_data_frames_categories_are_sent_by_name_and_the_query_may_give_a_column(tmp_path):
    model, rows = trained(), table(50, 1)
    cabins, hotels = ["Economy", "First", "Plus"], [f"h{number}" for number in range(150)]
    text = model.model_to_string().replace("categorical:null", f"categorical:{json.dumps([hotels, cabins])}")
    rows[:, 2], request = 1, request_of(rows) | {"query": {"features": {"zeros": 1}}}
    for features in (each["features"] for each in request["candidates"]):
        del features["zeros"]
        features["hotel"] = hotels[int(features["hotel"])]
        features["cabin"] = cabins[int(features["cabin"])].upper() if "cabin" in features else "unheard of"
    ranker = imported(tmp_path, text.replace("\n", "\r\n"))
    assert scores_of(ranker, request) == pytest.approx(model.predict(rows), abs=1e-5)
    answer = ranker.rank(request | {"explain": True})
    assert [sum(row.explanation.values()) for row in answer.ranking] == pytest.approx([r.score for r in answer.ranking])
    assert not answer.warnings


def test_what_needs_flights_is_named_and_a_price_alone_is_used(tmp_path):
    ranker, request = imported(tmp_path, trained(3).model_to_string()), request_of(table(6, 1))
    last = ranker.rank(request).ranking[-1].id
    for offer in request["candidates"]:
        offer["price"] = 10 if offer["id"] == last else 20
    answer = ranker.rank(request | {"query": {"weekdays": ["thu"]}, "rules": {"guarantee": {"cheapest": 1}}})
    assert (answer.ranking[0].id, [each.code for each in answer.warnings]) == (last, ["not_applied"])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:3000], "cut short"),
        (lambda text: re.sub(r"left_child=\S+", "left_child=0", text), "do not fit"),
        (lambda text: text.replace("is_linear=0", "is_linear=1"), "linear trees"),
        (lambda text: text.replace("per_iteration=1", "per_iteration=3"), "multiclass"),
        (lambda text: text.replace("categorical:null", 'categorical:[["a"], ["b"]]'), "pandas categories"),
        (lambda text: '{"name": "tree"}', "save_model"),
    ],
)
def test_what_cannot_be_imported_names_the_cause(tmp_path, damage, message):
    with pytest.raises(InvalidValueError, match=f"model.txt: .*{message}"):
        imported(tmp_path, damage(trained(3).model_to_string()))
    assert not (tmp_path / "bundle").exists()


def test_it_teaches_a_student_what_the_clicks_do_not(tmp_path):
    trained().save_model(tmp_path / "model.txt")
    skydew_here("import", tmp_path / "model.txt", tmp_path / "bundle")
    logged = searches(80, lambda quality, rng: {"features": {"price": quality}, "clicked": rng.random() < 0.2})
    write_log(logged, tmp_path / "logs/a.jsonl")
    best = train(recipe(tmp_path, f"distillation.teacher={tmp_path}/bundle"))
    assert (np.diff(scores(best, {"price": -1}, {"price": 0}, {"price": 1})) < -0.1).all()


SMALL = {"objective": "regression", "verbose": -1, "num_threads": 1, "min_data_per_group": 5, "cat_smooth": 1}
WORDS = ["basic", "plus", "business", "first"]


def frame(seed, levels, cabins, ordered=False):
    """Give rows and their labels. `stops` is of integers with so many `levels`, and two columns are categories."""
    rng = np.random.default_rng(seed)
    stops, cabin, airline = (rng.integers(0, count, 600) for count in (levels, len(cabins), 7))
    rows = {
        "price": rng.normal(size=600),
        "stops": stops,
        "cabin": pandas.Categorical.from_codes(cabin, cabins, ordered),
    }
    rows["airline"] = pandas.Categorical.from_codes(np.where(rng.random(600) < 0.1, -1, airline), list("ABCDEFG"))
    return pandas.DataFrame(rows), rows["price"] + np.sin(2 * stops) + np.cos(2 * cabin) + np.sin(3 * airline)


def assert_scores_alike(ranker, model, rows):
    listed = [{k: v for k, v in row.items() if v == v} for row in rows.astype(object).to_dict("records")]
    request = {"candidates": [{"id": number, "features": each} for number, each in enumerate(listed)]}
    assert scores_of(ranker, request) == pytest.approx(model.predict(rows), abs=1e-5)


@pytest.mark.parametrize("categorical", ["auto", ["stops", "airline"], ["stops"], ["stops", "cabin"], []])
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(("levels", "cabins"), [(3, WORDS), (4, WORDS), (9, WORDS), (2, [5, 4, 3, 2, 1])])
def test_pandas_categories_go_to_their_own_columns(tmp_path, levels, cabins, ordered, categorical):
    rows, labels = frame(0, levels, cabins, ordered)
    model = lightgbm.train(SMALL, lightgbm.Dataset(rows, labels, categorical_feature=categorical), 4)
    rows = frame(1, levels + 1, [*cabins, "unseen" if cabins is WORDS else 0], ordered)[0]
    assert_scores_alike(imported(tmp_path, model.model_to_string()), model, rows)


def test_where_a_number_could_be_a_value_or_a_code_the_columns_must_be_named(tmp_path):
    rows, labels = frame(0, 3, [1, 2, 3], ordered=True)
    model = lightgbm.train(SMALL, lightgbm.Dataset(rows, labels, categorical_feature=["stops", "airline"]), 4)
    with pytest.raises(InvalidValueError, match="--pandas-categories"):
        imported(tmp_path, model.model_to_string())
    skydew_here("import", "model.txt", "bundle", "--pandas-categories", "airline,Cabin", cwd=tmp_path)
    assert_scores_alike(Ranker.load(tmp_path / "bundle"), model, rows)


@pytest.mark.parametrize("ordered", [False, True])
def test_numbers_that_training_mostly_lacked_do_not_go_to_a_column_that_fits_them_better(tmp_path, ordered):
    rows, labels = frame(0, 19, [10, 20, 30], ordered)
    rows["cabin"] = rows["cabin"].cat.set_categories(range(10, 210, 10))
    model = lightgbm.train(SMALL, lightgbm.Dataset(rows, labels), 4)
    with pytest.raises(InvalidValueError, match="--pandas-categories"):
        imported(tmp_path, model.model_to_string())
    skydew_here("import", "model.txt", "bundle", "--pandas-categories", "airline,cabin", cwd=tmp_path)
    assert_scores_alike(Ranker.load(tmp_path / "bundle"), model, rows)


@pytest.mark.parametrize("later", [[4, 5], []])
def test_a_continued_model_keeps_the_categories_that_its_latest_data_lacks(tmp_path, later):
    rows = table(600, 3)
    rows[:, 4], rows[:, 5] = rows[:, 4] % 5, 0
    data = lightgbm.Dataset(rows, rows[:, 0] + rows[:, 4], feature_name=NAMES, categorical_feature=later)
    model, rows = lightgbm.train(SMALL, data, 3, init_model=trained(8)), table(600, 1)
    ranker = imported(tmp_path, model.model_to_string())
    assert scores_of(ranker, request_of(rows)) == pytest.approx(model.predict(rows), abs=1e-5)


def test_a_continued_model_keeps_its_pandas_categories(tmp_path):
    rows, labels = frame(0, 3, WORDS, ordered=True)
    first = lightgbm.train(SMALL, lightgbm.Dataset(rows, labels), 4)
    few = rows["airline"].isin(["A", "B"]) & (rows["cabin"] == "plus")
    model = lightgbm.train(
        SMALL | {"min_data_in_leaf": 3}, lightgbm.Dataset(rows[few], labels[few]), 2, init_model=first
    )
    assert_scores_alike(imported(tmp_path, model.model_to_string()), model, rows)


def flights_table(request):
    """A request's offers as a search log's table has them."""
    rows = pandas.json_normalize(request["candidates"]).rename(columns={"inbound.stops": "Inbound Stops"})
    rows["query.max_price"] = request["query"]["max_price"]
    categories = dict.fromkeys(["destination", "outbound.carrier"], "category")
    return rows[
        ["price", "outbound.stops", "Inbound Stops", "inbound.duration_minutes", "query.max_price", *categories]
    ].astype(categories)


def test_columns_that_name_an_offers_fields_read_them(tmp_path):
    request = sample_search(500) | {"query": {"max_price": 5000, "currency": "CNY", "rates": {"USD": 8}}}
    for offer in request["candidates"][::7]:
        del offer["outbound"]["stops"]
    rows = flights_table(request)
    liking = -rows["price"] / 1000 - rows["outbound.stops"].fillna(3) - rows["Inbound Stops"]
    liking += np.sin(rows["destination"].cat.codes) + np.cos(rows["outbound.carrier"].cat.codes)
    model = lightgbm.train(SMALL, lightgbm.Dataset(rows, liking - rows["inbound.duration_minutes"] / 100), 20)
    ranker = imported(tmp_path, model.model_to_string())
    for number, offer in enumerate(request["candidates"]):
        offer["id"] = number
    request["candidates"][1] |= {"price": str(rows["price"][1] / 8), "currency": "USD"}
    request["candidates"][2] |= {"price": 1, "features": {"price": int(rows["price"][2])}}
    assert len(set(model.predict(rows))) > 100
    # An offer without its stops scores no higher than it would with many.
    expected = np.minimum(model.predict(rows), model.predict(rows.fillna({"outbound.stops": 9})))
    assert scores_of(ranker, request) == pytest.approx(expected, abs=1e-5)
    assert not ranker.rank(request).warnings


def test_a_column_of_codes_or_one_named_as_a_feature_reads_no_field(tmp_path):
    rows = np.random.default_rng(0).integers(5, size=(300, 2))
    data = lightgbm.Dataset(rows, rows.sum(axis=1), feature_name=["origin", "features.price"])
    model = lightgbm.train(SMALL, data, 3)
    answer = imported(tmp_path, model.model_to_string()).rank(sample_search(3))
    assert [row.score for row in answer.ranking] == pytest.approx(model.predict(np.full((3, 2), np.nan)), abs=1e-5)
    assert "missing_feature" in [each.code for each in answer.warnings]
