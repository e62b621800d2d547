from skydew.service.board import Board, Gauge, create_board
from skydew.service.monitoring import metrics
from skydew.service.monitoring.slo import Objective


def test_the_objective_covers_every_process_and_forgets_what_leaves_its_window():
    memory = create_board(2)
    first, second = (Objective(Board(memory, row), 10) for row in range(2))
    first.record("detect", False, None, 0)
    for size in ["standard"] * 49 + ["light"] * 49:
        second.record("detect", True, size, 5)
    assert first.report(6)["endpoints"]["detect"] == {"eligible": 99, "good": 98, "met": False}
    assert first.report(11)["endpoints"]["detect"] == {"eligible": 98, "good": 98, "met": True}
    assert first.report(11)["sizes"]["light"] == {"answers": 49, "share": 0.5}
    second.record("detect", False, None, 66)
    assert first.report(66)["endpoints"]["detect"]["eligible"] == 1


def test_a_replacement_goes_on_from_the_counts_but_not_the_gauges():
    memory = create_board(1)
    for _ in range(2):
        board = Board(memory, 0)
        metrics.RESTARTS.add(board, "front")
        board.own[Gauge.BUSY] += 1
        board.clear(0)
    assert [(key[1], counts[0]) for key, counts in board.series()] == [("front", 2)]
    assert board.total(Gauge.BUSY) == 0


def test_series_of_old_versions_make_way_and_long_names_fit():
    board = Board(create_board(1), 0)
    for version in range(3000):
        metrics.RESTARTS.add(board, "front")
        metrics.MODEL_DURATIONS.add(
            board, "detect", "\1" * 255, f"{version}" + "\1" * 255, "online", "standard", value=2
        )
    found = {key: counts[0] for key, counts in board.series()}
    assert (len(found), found.pop((metrics.RESTARTS.name, "front")), set(found.values())) == (2048, 3000, {2})
