import pytest
from onnxruntime import InferenceSession

from skydew.bundle import Bundle
from skydew.detection.sample import sample_tile
from skydew.runtime import second_core
from skydew.service.request import Request
from skydew.service.served.kinds import load_model
from skydew.service.settings import Settings
from skydew.stages import Stages


def served(kind):
    model = load_model(kind, Bundle.of_task(kind, None), Settings(device="cpu"))
    model.open_second_core()
    return model


@pytest.mark.parametrize("size", ["standard", "light"])
def test_a_tile_gets_the_same_answer_on_two_cores_as_on_one(size, monkeypatch):
    model, threads = served("detector"), []
    run = InferenceSession.run

    def noting_threads(session, *arguments):
        threads.append(session.get_session_options().intra_op_num_threads)
        return run(session, *arguments)

    def answer(is_given):
        with second_core(is_given):
            return model.prepare(Request("/detect", sample_tile())).compute(size, map, Stages()).body

    monkeypatch.setattr(InferenceSession, "run", noting_threads)
    on_two, on_one = answer(True), answer(False)
    assert threads == [2, 1]
    assert on_two == on_one
    assert b'"box"' in on_one


def test_a_ranker_asks_for_no_second_core():
    assert served("ranker").pace_on_two_cores is None
