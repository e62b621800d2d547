"""The processes that rank for the service."""

import signal
from concurrent.futures import ThreadPoolExecutor

import msgspec
import psutil

from skydew import Ranker
from skydew.ranking.sample import sample_search
from tests.serving import Service, until

SEARCH = msgspec.json.encode(sample_search())


def helpers(service):
    return psutil.Process(service.process.pid).children()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_process_is_replaced_and_no_request_is_lost():
    expected = msgspec.to_builtins(Ranker.load().rank(SEARCH))
    with Service(workers=1) as service:
        (first,) = helpers(service)
        first.send_signal(signal.SIGTERM)
        assert service.post("/rank", content=SEARCH).json() == expected
        assert helpers(service) == [first]
        first.kill()
        assert service.post("/rank", content=SEARCH).json() == expected
        (second,) = helpers(service)
        assert second != first
    until(lambda: has_ended(second))


def test_more_start_when_they_are_missed_and_the_metrics_count_them():
    with Service(workers=3) as service, ThreadPoolExecutor(8) as clients:
        assert len(helpers(service)) == 2

        def burst():
            answers = clients.map(lambda _: service.post("/rank", content=SEARCH), range(40))
            assert {answer.status_code for answer in answers} == {200}
            return len(helpers(service))

        until(lambda: burst() == 3)
        assert burst() == 3
        own = psutil.Process(service.process.pid).memory_info().rss
        two_helpers = sum(sorted(each.memory_info().rss for each in helpers(service))[1:])
        assert service.metric("process_resident_memory_bytes") > own + 0.9 * two_helpers
