"""The bodies of the Open Inference Protocol, version 2, with its binary extension."""

import math
from typing import Any

import msgspec
from numpy.typing import NDArray

from skydew.errors import InvalidValueError, MalformedInputError
from skydew.ranking.request import parse
from skydew.service.request import Request, TensorOptions
from skydew.service.result import Result
from skydew.service.served.model import ServedModel
from skydew.service.settings import MAX_DEADLINE_MS

JSON_LENGTH = b"inference-header-content-length"

# Parameters of the protocol or its clients. Any other is the model's.
_OWN_PARAMETERS = {"binary_data_output", "timeout", "priority", "content_type", "headers"}
_OWN_PARAMETERS |= {"sequence_id", "sequence_start", "sequence_end"}
_Parameters = dict[str, str | int | float | bool] | None


class _Output(msgspec.Struct):
    name: str
    parameters: _Parameters = None


class _Input(_Output, kw_only=True):
    shape: list[int]
    datatype: str
    data: msgspec.Raw = msgspec.Raw(b"null")
    """Parsed only once the datatype is known to be right."""


class _Body(msgspec.Struct):
    inputs: list[_Input]
    id: str | None = None
    parameters: dict[str, Any] | None = None
    outputs: list[_Output] | None = None


def unwrap(request: Request, kind: type[ServedModel]) -> None:
    """Turn a request to `/v2` into the one to the model's own route that it holds."""
    json_end = request.json_length or len(request.body)
    given = parse(request.body[:json_end], _Body)
    inputs = [(each.name, each.datatype, math.prod(each.shape[:8])) for each in given.inputs]
    name = kind.input.name
    if inputs != [(name, "BYTES", 1)]:
        raise InvalidValueError(f"inputs: this model takes one, named {name}, of datatype BYTES and shape [1]")
    request.body = _element(given.inputs[0], memoryview(request.body)[json_end:], kind)
    request.json_length = None
    request.content_type = ""

    parameters = given.parameters or {}
    request.parameters |= {name: value for name, value in parameters.items() if name not in _OWN_PARAMETERS}
    microseconds = parameters.get("timeout") or 0
    if not isinstance(microseconds, int | float) or microseconds < 0:
        raise InvalidValueError("parameters.timeout: must be a number of microseconds")
    if microseconds and request.deadline_ms is None:
        request.deadline_ms = min(microseconds, MAX_DEADLINE_MS * 1000) / 1000

    binary = bool(parameters.get("binary_data_output"))
    outputs = {each.name: bool((each.parameters or {}).get("binary_data", binary)) for each in given.outputs or ()}
    request.tensor_options = TensorOptions(given.id, binary, outputs)
    request.wants_tensors = True


def wrap(result: Result, request: Request) -> None:
    """Replace a result's body with its tensors, in the protocol's form."""
    options, model = request.tensor_options, request.served_by
    assert options is not None
    assert model is not None
    outputs, packed = [], []
    for name, binary in (options.outputs or dict.fromkeys(result.tensors, options.binary)).items():
        if (tensor := result.tensors.get(name)) is None:
            raise InvalidValueError(f"outputs: there is no {name!r:.60}, only {', '.join(result.tensors)}")
        output: dict[str, Any] = {"name": name, "datatype": _datatype(tensor), "shape": tensor.shape}
        if binary:
            packed.append(_packed(tensor))
            outputs.append(output | {"parameters": {"binary_data_size": len(packed[-1])}})
        else:
            outputs.append(output | {"data": tensor.ravel().tolist()})
    head = msgspec.json.encode(
        {
            "model_name": model.folder,
            "model_version": model.version,
            "id": options.id or "",
            "parameters": {"size": result.size, "warnings": msgspec.json.encode(result.warnings).decode()},
            "outputs": outputs,
        }
    )
    result.body = b"".join([head, *packed])
    result.media_type = "application/octet-stream" if packed else "application/json"
    if packed:
        result.headers.append((JSON_LENGTH, b"%d" % len(head)))


def _element(given: _Input, binary: memoryview, kind: type[ServedModel]) -> bytes:
    """Take the input's one element from the binary data, or else from the JSON."""
    if (size := (given.parameters or {}).get("binary_data_size")) is not None:
        if size != len(binary) or int.from_bytes(binary[:4], "little") != len(binary) - 4:
            raise MalformedInputError(f"{given.name}: binary_data_size and the element's length do not fit the body")
        return bytes(binary[4:])
    try:
        data = msgspec.json.decode(given.data, type=list[str | list[str]] | None)
    except (msgspec.DecodeError, UnicodeError):
        data = None
    texts = [text for each in data or () for text in ([each] if isinstance(each, str) else each)]
    if len(texts) != 1:
        raise InvalidValueError(f"{given.name}: data must hold one string")
    return kind.body_from_text(texts[0])


def _datatype(tensor: NDArray[Any]) -> str:
    """Name an array's type as the protocol does: float32 is FP32, int64 is INT64, and Python strings are BYTES."""
    return "BYTES" if tensor.dtype == object else tensor.dtype.name.upper().replace("FLOAT", "FP")


def _packed(tensor: NDArray[Any]) -> bytes:
    """Write a tensor in the binary form: little-endian, and each string after its length."""
    if tensor.dtype != object:
        return tensor.astype(tensor.dtype.newbyteorder("<")).tobytes()
    return b"".join(len(element).to_bytes(4, "little") + element for element in map(str.encode, tensor))
