"""The policy on a fake clock. A tile takes 8 ms and a ranking 2 ms."""

import heapq
import random

import pytest

from skydew.service.policy import Policy, Ticket, Verdict
from skydew.service.slo import Objective


def policy(workers=2, max_queued=100):
    return Policy(workers, max_queued, {"detect": 0.008, "rank": 0.002})


def tile(now=0.0, allowed=0.03):
    return Ticket("detect", 1, True, now, allowed)


def patient(now=0.0, size=1):
    return Ticket("detect", size, False, now, 600)


def test_a_free_worker_sheds_nothing_however_slow_the_machine():
    slow = Policy(2, 100, {"detect": 5.0})
    assert [slow.admit(tile(), 0) for _ in range(3)] == [Verdict.ADMITTED, Verdict.ADMITTED, Verdict.TOO_LATE]


def test_admission_follows_the_predicted_finish():
    queue = policy()
    # Six finish by 24 ms, and a seventh would at 32 ms.
    assert [queue.admit(tile(), 0) for _ in range(7)] == [Verdict.ADMITTED] * 6 + [Verdict.TOO_LATE]
    assert queue.admit(patient(), 0) is Verdict.ADMITTED


@pytest.mark.parametrize(
    ("refusals", "later", "verdict"), [(3, 0, Verdict.ADMITTED), (4, 0, Verdict.TOO_LATE), (4, 0.3, Verdict.ADMITTED)]
)
def test_admission_keeps_a_margin_only_just_after_several_refusals(refusals, later, verdict):
    queue = policy()
    for _ in range(2):
        queue.admit(tile(), 0)
    assert {queue.admit(tile(allowed=0.001), 0) for _ in range(refusals)} == {Verdict.TOO_LATE}
    # A tile would finish at 16 ms, and a ranking at 10 ms.
    assert queue.admit(tile(later), later) is verdict
    assert queue.admit(Ticket("rank", 1, True, later, 0.03), later) is Verdict.ADMITTED


def test_the_queue_is_capped_whatever_the_deadline_and_online_work_has_its_own_room():
    queue = policy(max_queued=3)
    assert [queue.admit(patient(), 0) for _ in range(4)][-2:] == [Verdict.ADMITTED, Verdict.FULL]
    assert queue.admit(tile(), 0) is Verdict.ADMITTED


def test_small_work_goes_first_and_keeps_a_worker():
    queue, first, second, small = policy(), patient(), patient(), tile()
    for ticket in (first, second, small):
        queue.admit(ticket, 0)
    assert [queue.next_step(0), queue.next_step(0)] == [small, first]
    queue.finish(small, 0.008)
    assert queue.next_step(0.008) is None
    assert queue.next_step(1.5) is second


def test_a_withdrawn_ticket_never_starts():
    queue, ticket = policy(), tile()
    queue.admit(ticket, 0)
    assert queue.withdraw(ticket)
    assert queue.next_step(0) is None


def test_a_scene_uses_every_core_until_small_work_comes():
    queue = policy()
    assert [queue.take_turn(0) for _ in range(3)] == [True, True, False]
    small = tile()
    assert queue.admit(small, 0) is Verdict.ADMITTED
    assert queue.next_step(0) is small
    queue.end_turn()
    queue.finish(small, 0.008)
    assert not queue.take_turn(0.01)
    assert queue.take_turn(1.1)


@pytest.mark.parametrize(("taken", "turns"), [(0.02, [True] * 5), (0.025, [True, False, True, False, True])])
def test_scenes_slow_down_for_a_second_after_a_close_call(taken, turns):
    queue = policy()
    queue.admit(tile(), 0)
    queue.finish(queue.next_step(0), taken)
    granted = []
    for now in (0.7, 0.8, 0.96, 1.0, 1.03):
        granted.append(queue.take_turn(now))
        if granted[-1]:
            queue.end_turn()
    assert granted == turns


def test_slower_lanes_still_move_when_online_work_never_stops():
    queue, waiting = policy(workers=1), patient()
    for ticket in (waiting, tile(allowed=9), tile(allowed=9)):
        queue.admit(ticket, 0)
    assert queue.take_turn(0)
    queue.end_turn()
    queue.finish(queue.next_step(0.1), 0.11)
    assert not queue.take_turn(0.11)
    assert queue.take_turn(0.3)
    assert queue.next_step(0.3) is waiting


def test_one_stall_barely_moves_the_estimate():
    queue = policy()
    queue.admit(tile(), 0)
    queue.finish(queue.next_step(0), 10)
    assert queue.costs["detect"] == pytest.approx(0.008 * 1.3)


def test_at_three_times_capacity_goodput_holds_and_answers_are_in_time():
    """Tiles really take about 10 ms, which the policy has to learn."""
    queue, rng, running, latencies, now = policy(), random.Random(0), [], [], 0.0

    def start(at):
        while len(running) < 2 and (ticket := queue.next_step(at)):
            heapq.heappush(running, (at + rng.uniform(0.008, 0.012), ticket))

    while now < 10:
        now += rng.expovariate(600)
        while running and running[0][0] <= now:
            ended, ticket = heapq.heappop(running)
            queue.finish(ticket, ended)
            latencies.append(ended - ticket.arrived)
            start(ended)
        queue.admit(tile(now), now)
        start(now)
    assert sum(latency <= 0.03 for latency in latencies) >= max(0.9 * 2000, 0.99 * len(latencies))


def test_the_objective_forgets_what_leaves_its_window():
    objective = Objective(["detect"], 10)
    for second, good in [(0, False), *[(5, True)] * 98]:
        objective.record("detect", good, second)
    assert objective.report(6)["endpoints"]["detect"] == {"eligible": 99, "good": 98, "met": False}
    assert objective.report(11)["endpoints"]["detect"] == {"eligible": 98, "good": 98, "met": True}
