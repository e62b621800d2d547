"""Scheduling on a fake clock. A tile takes 8 ms and a ranking 2 ms."""

import heapq
import random
from collections import Counter

import pytest

from skydew.service.scheduling.pace import Pace
from skydew.service.scheduling.policy import Elsewhere, Policy, Verdict
from skydew.service.scheduling.priority import Priority
from skydew.service.scheduling.refusals import RefusalThrottle
from skydew.service.scheduling.ticket import Ticket

ALONE = Elsewhere()
BESIDE_AN_IDLE_FRONT = Elsewhere(idle_workers=1, workers=1)


def tile(now=0.0, allowed=0.03, costs=(0.008,), unread=0.0, pace=None):
    costs = dict(zip(("standard", "light"), costs, strict=False))
    return Ticket(Priority.ONLINE, costs, pace or Pace(), arrived=now - unread, allowed=allowed, unread=unread)


def patient(now=0.0, memory=0):
    return Ticket(Priority.PATIENT, {"standard": 0.008}, Pace(), arrived=now, allowed=600, memory=memory)


def admitted(policy, *tasks, now=0.0, elsewhere=ALONE):
    return [policy.admit(task, now, elsewhere) is Verdict.ADMITTED for task in tasks]


def started(policy, now=0.0, elsewhere=ALONE):
    return list(iter(lambda: policy.start_next(now, elsewhere), None))


def test_a_free_worker_sheds_nothing_however_slow_the_machine():
    assert admitted(Policy(2, 100), *(tile(costs=[5]) for _ in range(3))) == [True, True, False]


def test_admission_follows_the_predicted_finish():
    assert admitted(Policy(2, 100), *(tile() for _ in range(7)), patient()) == [True] * 6 + [False, True]


@pytest.mark.parametrize(("refusals", "later", "verdict"), [(3, 0, True), (4, 0, False), (4, 0.3, True)])
def test_admission_keeps_a_margin_only_just_after_several_refusals(refusals, later, verdict):
    policy = Policy(2, 100)
    assert admitted(policy, tile(), tile(), *(tile(allowed=0.001) for _ in range(refusals)))[2:] == [False] * refusals
    # A tile would finish at 16 ms, and a ranking at 10 ms.
    assert admitted(policy, tile(later, costs=[0.002]), tile(later), now=later) == [True, verdict]


@pytest.mark.parametrize(("refusals", "verdict"), [(0, True), (4, False)])
def test_time_lost_unread_counts_only_in_overload(refusals, verdict):
    policy = Policy(1, 100)
    admitted(policy, tile(costs=[0.002]), *(tile(allowed=0.001) for _ in range(refusals)))
    assert admitted(policy, tile(costs=[0.002], unread=0.05)) == [verdict]


def test_the_whole_services_queue_is_capped_and_online_work_has_its_own_room():
    policy, others = Policy(2, 3), Elsewhere(queued_other=1)
    assert [policy.admit(patient(), 0, others) for _ in range(3)][-2:] == [Verdict.ADMITTED, Verdict.FULL]
    assert admitted(policy, tile(), elsewhere=others) == [True]


def test_online_work_goes_first_and_never_waits_for_patient_work():
    policy, first, second, tiles = Policy(1, 100), patient(), patient(), [tile(), tile()]
    admitted(policy, first, second, tiles[0])
    assert started(policy) == [tiles[0]]
    policy.finish(tiles[0], 0.008)
    assert started(policy, 0.008) == [first]
    admitted(policy, tiles[1], now=0.009)
    assert started(policy, 0.009) == [tiles[1]]
    policy.finish(second, 0.01)
    assert not policy.queued_other


def test_patient_work_moves_when_online_work_never_stops():
    policy, waiting = Policy(1, 100), patient()
    admitted(policy, waiting, tile(allowed=9), tile(allowed=9))
    assert waiting not in started(policy, 0.1)
    assert started(policy, 0.3) == [waiting]


@pytest.mark.parametrize(("idle", "running"), [(0, 1), (1, 2), (9, 2)])
def test_a_process_borrows_idle_workers(idle, running):
    policy = Policy(1, 100)
    admitted(policy, tile(), tile(), tile())
    assert len(started(policy, 0, Elsewhere(idle))) == running


def test_large_work_waits_for_memory_and_keeps_bodies_from_taking_it():
    policy, room, tasks = Policy(3, 100), Elsewhere(free_memory=100), [patient(0, size) for size in (40, 70, 101)]
    assert admitted(policy, *tasks, elsewhere=room) == [True, True, False]
    assert (started(policy, 9, room), policy.reserved_memory) == (tasks[:1], 70)
    policy.finish(tasks[0], 10)
    assert started(policy, 10, room) == tasks[1:2]


def on_two_cores(now=0.0, pace=None):
    ticket = tile(now)
    ticket.pace_on_two_cores = pace or Pace()
    return ticket


def ranking(now=0.0, cost=0.002, unread=0.0):
    ticket = tile(now, costs=[cost], unread=unread)
    ticket.holds_interpreter = True
    return ticket


def start_one(ticket, policy=None, now=0.0, elsewhere=BESIDE_AN_IDLE_FRONT):
    policy = policy or Policy(1, 100)
    admitted(policy, ticket, now=now, elsewhere=elsewhere)
    assert policy.start_next(now, elsewhere) is ticket
    return ticket


def test_a_waiting_tile_goes_ahead_of_a_ranking_unless_that_has_used_up_its_time_to_spare():
    policy, first = Policy(1, 100), tile()
    start_one(first, policy, elsewhere=ALONE)
    old, recent, late_comer = ranking(0), ranking(0.005), tile(0.007)
    admitted(policy, old, recent, late_comer, now=0.007)
    order = [first]
    for _ in range(3):
        policy.finish(order[-1], 0.008, succeeded=False)
        order += started(policy, 0.008)
    assert order[1:] == [old, late_comer, recent]


@pytest.mark.parametrize(
    ("elsewhere", "cores"),
    [
        (BESIDE_AN_IDLE_FRONT, 2),
        (ALONE, 1),
        (BESIDE_AN_IDLE_FRONT._replace(idle_workers=0), 1),
        (BESIDE_AN_IDLE_FRONT._replace(running_bulk=True), 1),
        (BESIDE_AN_IDLE_FRONT._replace(load=1.5), 1),
    ],
)
def test_a_tile_gets_a_second_core_only_if_nothing_else_wants_it(elsewhere, cores):
    assert start_one(on_two_cores(), elsewhere=elsewhere).cores == cores
    assert start_one(tile(), elsewhere=elsewhere).cores == 1


def test_a_second_core_that_was_no_quicker_is_left_alone_and_later_tried_again():
    """Another program may be keeping that core busy."""
    pace = Pace()
    pace.record(0, 0.008, 0.012)
    assert [start_one(on_two_cores(now, pace), now=now).cores for now in (1, 9)] == [1, 2]


def test_only_a_short_ranking_runs_on_the_event_loop_and_only_while_that_keeps_up():
    assert start_one(ranking(unread=0.0005)).is_on_loop
    assert not start_one(ranking(cost=0.02)).is_on_loop
    assert not start_one(ranking(unread=0.02)).is_on_loop
    assert not start_one(tile(costs=[0.002])).is_on_loop


def test_in_overload_the_event_loop_is_kept_for_refusing():
    policy = Policy(1, 100)
    admitted(policy, ranking(), *(tile(allowed=0.001) for _ in range(4)))
    [first] = started(policy)
    assert not first.is_on_loop


def test_what_light_tasks_waited_is_not_multiplied_for_a_standard_one():
    pace = Pace()
    for taken in [0.005] * 7 + [0.010] * 3:
        pace.record(0, 0.005, taken)
    assert (pace.usual(0, 0.015), pace.longer(0, 0.015)) == pytest.approx((0.015, 0.020))


def simulate(rate, costs, slowness=lambda now: 1, seconds=60):
    """Two workers at Poisson arrivals. Gives when each answer was asked for, its latency and its size."""
    policy, rng, running, answers, now = Policy(2, 100), random.Random(0), [], [], 0.0
    pace = Pace()

    def start(at):
        for task in started(policy, at):
            heapq.heappush(running, (at + task.costs[task.size] * slowness(at) * rng.uniform(0.85, 1.15), task))

    while now < seconds:
        now += rng.expovariate(rate(now))
        while running and running[0][0] <= now:
            ended, task = heapq.heappop(running)
            policy.finish(task, ended)
            answers.append((task.arrived, ended - task.arrived, task.size))
            start(ended)
        admitted(policy, tile(now, costs=costs, pace=pace), now=now)
        start(now)
    return answers


def test_at_three_times_capacity_goodput_holds_and_answers_are_in_time():
    """Tiles really take a quarter longer, which the policy has to learn."""
    latencies = [latency for _, latency, _ in simulate(lambda _: 600, [0.016, 0.008], lambda _: 1.25, 10)]
    assert sum(latency <= 0.03 for latency in latencies) >= max(0.9 * 2000, 0.99 * len(latencies))


@pytest.mark.parametrize(
    ("rate", "standard", "least", "most"),
    [(2, 0.018, 0.95, 1), (2, 0.032, 0, 0), (20, 0.008, 0.99, 1), (90, 0.018, 0, 0.5)],
)
def test_the_standard_student_answers_where_it_is_in_time(rate, standard, least, most):
    answers = simulate(lambda _: rate, [standard, 0.007])
    assert least <= Counter(size for *_, size in answers)["standard"] / len(answers) <= most
    assert sum(latency <= 0.03 for _, latency, _ in answers) >= 0.99 * len(answers)


def test_the_standard_student_comes_back_after_a_slow_spell():
    answers = simulate(lambda now: 200 if now < 5 else 2, [0.016, 0.008], lambda now: 3 if now < 5 else 1)
    assert {size for arrived, _, size in answers if arrived > 9} == {"standard"}


@pytest.mark.parametrize(("busy", "longest"), [(0.1, 0), (0.9, 3)])
def test_refusals_are_paced_only_while_the_event_loop_is_the_limit(busy, longest):
    throttle = RefusalThrottle()
    assert max(throttle.delay(step / 1000, busy * step / 1000) for step in range(2000)) == pytest.approx(longest)
