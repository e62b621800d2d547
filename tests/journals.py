"""Journals that are written without a server."""

import gzip
import json
from collections import Counter
from functools import cache
from unittest import mock

from skydew import Ranker
from skydew.ranking.journal import event_entries, search_entry
from skydew.ranking.journal.folder import OUTCOMES, locked
from skydew.ranking.journal.store import SegmentStore, request_stream
from skydew.ranking.request import RankRequest, parse
from skydew.ranking.sample import sample_search
from skydew.ranking.search_log import Served
from skydew.service.monitoring.journal import Journal
from tests.serving import until

EVEN = {"ranker": 0.5, "trial": 0.5}
_ranker = cache(Ranker.load)


class Writer(Journal):
    def __init__(self, folder, most_bytes=1 << 30, **options):
        self.results, self.feedback = Counter(), Counter()
        super().__init__(folder, most_bytes, self._records, count_feedback=self._event, **options)

    def _records(self, result, records):
        self.results[result] += records

    def _event(self, model, _version, event, value):
        self.feedback[model, event, value] += 1

    def close(self):
        """Unlike a service, this waits for the disk however busy the machine is."""
        self._stop(None)
        super().close()

    def wait_for(self, result, records):
        until(lambda: self.report() or self.results[result] >= records)


def _made_at(at, make, *arguments):
    if at is None:
        return make(*arguments)
    with mock.patch("skydew.ranking.journal.lines._now", return_value=at):
        return make(*arguments)


def search(
    search_id, user=None, *, model="ranker", shares=None, secret=None, key=None, offers=range(3), at=None, **more
):
    """The entry of a ranking of the offers `offer-N`, at a Unix time."""
    request = sample_search(max(offers) + 1) | {"search_id": search_id, "user": {"id": user}} | more
    request["candidates"] = [request["candidates"][number] for number in offers]
    body = json.dumps(request).encode()
    served = Served(model, _ranker().model.version, 0, 1, False, shares)
    return _made_at(at, search_entry, _ranker().order(parse(body, RankRequest)), body, served, secret, key)


def event(search_id, name="click", offer=0, at=None, **more):
    body = json.dumps({"search_id": search_id, "id": f"offer-{offer}", "event": name} | more).encode()
    return _made_at(at, event_entries, body)[0]


def write(folder, *entries):
    store = SegmentStore(folder, 1 << 30, print)
    with locked(folder):
        if outcomes := b"".join(each.outcome for each in entries):
            store.append(OUTCOMES, outcomes)
        with_requests = [(request_stream(each.record.search_id), each.request) for each in entries if each.request]
        for stream in dict(with_requests):
            store.append(stream, b"".join(line for its_stream, line in with_requests if its_stream == stream))


def all_bytes(folder, pattern="*"):
    """What a folder's files hold, decompressed."""
    files = sorted(path for path in folder.glob(pattern) if path.is_file())
    return b"".join(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in files)
