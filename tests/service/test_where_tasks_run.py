import asyncio
import threading
from dataclasses import replace
from time import perf_counter

import pytest
from onnxruntime import InferenceSession

from skydew.bundle import Bundle
from skydew.detection.sample import sample_tile
from skydew.runtime import second_core
from skydew.service.gauges import FIRST_FRONT_SLOT, Gauges, create_gauges
from skydew.service.pipeline import Pipeline
from skydew.service.request import Receipt, Request
from skydew.service.scheduling import policy
from skydew.service.served.catalogue import Catalogue
from skydew.service.served.kinds import load_model
from skydew.service.served.routing import Routing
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


@pytest.mark.parametrize(("kind", "is_on_loop", "cores"), [("ranker", True, 1), ("detector", False, 2)])
def test_an_idle_front_ranks_on_its_event_loop_and_gives_a_tile_two_cores(kind, is_on_loop, cores, monkeypatch):
    # However slow this machine is, the task then counts as short, and the front as idle.
    monkeypatch.setattr(policy, "LOOP_SECONDS", 60)
    monkeypatch.setattr(policy, "SECOND_CORE_LOAD", 60)
    model, threads = served(kind), []
    gauges = Gauges(create_gauges(FIRST_FRONT_SLOT + 2), FIRST_FRONT_SLOT)
    pipeline = Pipeline(Settings(workers=2, fronts=2), gauges)
    pipeline.catalogue = Catalogue({kind: model}, Routing())

    async def answer():
        request = Request(f"/{model.endpoint}", model.reference_body())
        task, ticket = await pipeline.prepare(request, Receipt("id", perf_counter()))

        def noting_the_thread(*arguments):
            threads.append(threading.current_thread())
            return task.compute(*arguments)

        await pipeline.run(replace(task, compute=noting_the_thread), ticket, asyncio.Future)
        return ticket

    assert asyncio.run(answer()).cores == cores
    assert (threads == [threading.current_thread()]) == is_on_loop
