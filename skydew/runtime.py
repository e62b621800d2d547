"""A graph running in ONNX Runtime."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from skydew.bundle import Device, Precision
from skydew.errors import BundleError, InvalidValueError

Inputs = dict[str, NDArray[Any]]

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_has_second_core = ContextVar("has_second_core", default=False)


@contextmanager
def second_core(is_given: bool = True) -> Iterator[None]:
    """Run the calling thread's graphs on two cores during the block, if they have been opened on two."""
    before = _has_second_core.set(is_given)
    try:
        yield
    finally:
        _has_second_core.reset(before)


def session_options(threads: int = 1) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    # Left alone, it counts the host's cores.
    options.intra_op_num_threads = threads
    # Its threads spin between nodes, which is quicker than waking. Between runs, that would starve other work.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # It would keep a memory plan for every input shape that it has seen.
    options.enable_mem_pattern = False
    # Its own arena would keep each session's peak. The allocator reuses blocks among all of them.
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 3
    return options


def _open(graph: bytes, providers: list[Any], threads: int = 1) -> onnxruntime.InferenceSession:
    try:
        session = onnxruntime.InferenceSession(graph, session_options(threads), providers, enable_fallback=False)
    except Exception as error:  # Its exceptions share no other base.
        raise BundleError(f"ONNX Runtime cannot load the graph: {error}") from error
    # Beside its own copy, it keeps the file's bytes, only to open them again on other providers.
    session._model_bytes = None
    return session


def _run_on_cuda(session: onnxruntime.InferenceSession, inputs: Inputs) -> list[NDArray[np.float32]]:
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_cpu_input(name, np.ascontiguousarray(value))
    for output in session.get_outputs():
        binding.bind_output(output.name, "cuda")
    session.run_with_iobinding(binding)
    return list(binding.copy_outputs_to_cpu())


def _open_on_cuda(graphs: dict[Precision, bytes], warm_up: Iterable[Inputs]) -> onnxruntime.InferenceSession | str:
    """Return a session, or the reason that there is none."""
    if _CUDA not in onnxruntime.get_available_providers():
        return "onnxruntime-gpu is not installed, or onnxruntime was installed over it"
    if "float32" not in graphs:
        return "the bundle has no float graph"
    # It finds CUDA libraries that pip installed, and prints what it does not find.
    with redirect_stdout(io.StringIO()):
        onnxruntime.preload_dlls()
    # An exhaustive search would run again for every new image size.
    cuda = (_CUDA, {"cudnn_conv_algo_search": "HEURISTIC"})
    try:
        session = _open(graphs["float32"], [cuda, _CPU])
    except BundleError as error:
        return str(error)
    # Without a GPU or its libraries, it only logs and runs on the CPU.
    if _CUDA not in session.get_providers():
        return "no GPU, or no CUDA and cuDNN libraries"
    try:
        for inputs in warm_up:
            _run_on_cuda(session, inputs)
    except Exception as error:  # cuDNN is loaded only now.
        return f"the first run failed: {error}"
    return session


class Graph:
    """An open graph, safe to run from several threads at once. A GPU is used only once it has run all of `warm_up`."""

    def __init__(self, graphs: dict[Precision, bytes], device: Device = "cpu", warm_up: Iterable[Inputs] = ()) -> None:
        if device not in ("auto", "cpu", "cuda"):
            raise InvalidValueError(f"device must be auto, cpu or cuda (got {device!r})")
        session = "asked for" if device == "cpu" else _open_on_cuda(graphs, warm_up)
        self.device, self.device_reason = "cuda", "CUDA is usable"
        self.precision: Precision = "float32"
        if isinstance(session, str):
            if device == "cuda":
                raise InvalidValueError(f"CUDA cannot be used: {session}. Use the device auto or cpu")
            self.device, self.device_reason = "cpu", session
            self.precision = "int8" if "int8" in graphs else "float32"
            session = _open(graphs[self.precision], [_CPU])
        self._session = self._session_on_two_cores = session
        self._outputs = [output.name for output in session.get_outputs()]

    def open_on_two_cores(self, graphs: dict[Precision, bytes]) -> None:
        """Open the graph again for `second_core`, since a session's threads are fixed."""
        self._session_on_two_cores = _open(graphs[self.precision], [_CPU], threads=2)

    def run(self, **inputs: NDArray[Any]) -> list[NDArray[np.float32]]:
        if self.device == "cuda":
            return _run_on_cuda(self._session, inputs)
        session = self._session_on_two_cores if _has_second_core.get() else self._session
        return list(session.run(self._outputs, inputs))
