"""What keeps the idle service small: the libraries and the files that each process does without."""

import asyncio
import socket
import sys
from unittest.mock import Mock

import pytest

from skydew.bundle import Bundle
from skydew.service.gauges import BULK_SLOT, FIRST_FRONT_SLOT, create_gauges
from skydew.service.processes.child import Child
from skydew.service.processes.messages import Load, ModelInfo, Setup
from skydew.service.settings import Settings
from tests.serving import PRETRAINED, run

UNUSED_BY_CHILDREN = {"pyogrio", "pandas", "pyarrow", "scipy", "duckdb", "jinja2", "PIL.ImageFont", "prometheus_client"}


@pytest.mark.parametrize(
    ("modules", "unused"),
    [
        (["supervisor"], {"numpy", "onnxruntime", "fastapi"}),
        (["entry", "child", "front"], UNUSED_BY_CHILDREN),
        (["entry", "child", "bulk"], UNUSED_BY_CHILDREN | {"fastapi", "uvicorn"}),
    ],
    ids=["supervisor", "front", "bulk"],
)
def test_a_process_does_without_the_libraries_that_it_does_not_use(modules, unused):
    imports = "".join(f"import skydew.service.processes.{name}; " for name in modules)
    loaded = run(sys.executable, "-c", f"{imports}import sys; print(*sys.modules)").stdout.split()
    assert not unused.intersection(loaded)


def references_to_files(bundle):
    return [sys.getrefcount(content) for content in bundle.files.values()]


@pytest.mark.parametrize(
    ("role", "has_jobs", "is_kept"), [("front", True, False), ("bulk", False, False), ("bulk", True, True)]
)
def test_only_a_process_that_handles_jobs_keeps_the_files_of_graphs(tmp_path, role, has_jobs, is_kept):
    settings = Settings(workers=2, device="cpu", jobs=tmp_path if has_jobs else None)
    slot = FIRST_FRONT_SLOT if role == "front" else BULK_SLOT
    listener, supervisor, bulk = (socket.socket(socket.AF_UNIX).detach() for _ in range(3))
    setup = Setup(role, slot, settings, create_gauges(FIRST_FRONT_SLOT + 2), listener, supervisor, bulk)
    bundle = Bundle.read(PRETRAINED / "detector")
    before = references_to_files(bundle)

    async def load():
        child = Child(setup, Mock())
        assert isinstance(await child._load(Load("detector", bundle, "key")), ModelInfo)
        # The loader's thread lets go of its arguments only after it has answered.
        child._loader.shutdown()
        return references_to_files(bundle)

    assert (asyncio.run(load()) != before) == is_kept
