"""The bodies of the Open Inference Protocol, version 2, with its binary extension."""

import math
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from numpy.typing import NDArray

from skydew.errors import InvalidValueError, MalformedInputError
from skydew.ranking.request import parse
from skydew.service.problems import Reply
from skydew.service.served.model import Call, Prediction, ServedModel
from skydew.service.settings import MAX_DEADLINE_MS

JSON_LENGTH = b"inference-header-content-length"

_DATATYPES = {"float32": "FP32", "float64": "FP64", "object": "BYTES"}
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
    data: list[str | list[str]] | None = None


class _Request(msgspec.Struct):
    inputs: list[_Input]
    id: str | None = None
    parameters: dict[str, Any] | None = None
    outputs: list[_Output] | None = None


@dataclass(frozen=True)
class Envelope:
    """How the answer is wanted."""

    id: str | None
    binary: bool
    outputs: dict[str, bool]
    """Whether each is binary; empty for all of them."""


def _element(given: _Input, binary: memoryview, kind: type[ServedModel]) -> bytes:
    if (size := (given.parameters or {}).get("binary_data_size")) is not None:
        if size != len(binary) or int.from_bytes(binary[:4], "little") != len(binary) - 4:
            raise MalformedInputError(f"{given.name}: binary_data_size and the element's length do not fit the body")
        return bytes(binary[4:])
    texts = [text for each in given.data or () for text in ([each] if isinstance(each, str) else each)]
    if len(texts) != 1:
        raise InvalidValueError(f"{given.name}: data must hold one string")
    return kind.from_text(texts[0])


def unwrap(call: Call, body: bytes, json_length: int, kind: type[ServedModel]) -> tuple[Call, bytes, Envelope]:
    """The native request inside. `json_length` is 0 where the body is all JSON."""
    request, wanted = parse(body[: json_length or None], _Request), kind.input
    if [(each.name, each.datatype, math.prod(each.shape[:8])) for each in request.inputs] != [
        (wanted.name, "BYTES", 1)
    ]:
        raise InvalidValueError(f"inputs: this model takes one, named {wanted.name}, of datatype BYTES and shape [1]")
    element = _element(request.inputs[0], memoryview(body)[json_length or len(body) :], kind)
    given = request.parameters or {}
    parameters = call.parameters | {name: value for name, value in given.items() if name not in _OWN_PARAMETERS}
    if not isinstance(microseconds := given.get("timeout") or 0, int | float) or microseconds < 0:
        raise InvalidValueError("parameters.timeout: must be a number of microseconds")
    deadline = call.deadline_ms or min(microseconds, MAX_DEADLINE_MS * 1000) / 1000 or None
    binary = bool(given.get("binary_data_output"))
    outputs = {each.name: bool((each.parameters or {}).get("binary_data", binary)) for each in request.outputs or ()}
    call = replace(call, parameters=parameters, content_type="", deadline_ms=deadline)
    return call, element, Envelope(request.id, binary, outputs)


def _packed(tensor: NDArray[Any]) -> bytes:
    if tensor.dtype != object:
        return tensor.astype(tensor.dtype.newbyteorder("<")).tobytes()
    return b"".join(len(element).to_bytes(4, "little") + element for element in map(str.encode, tensor))


def wrap(prediction: Prediction, envelope: Envelope, model: ServedModel, size: str) -> Reply:
    tensors, outputs, packed = prediction.tensors(), [], []
    for name, binary in (envelope.outputs or dict.fromkeys(tensors, envelope.binary)).items():
        if (tensor := tensors.get(name)) is None:
            raise InvalidValueError(f"outputs: there is no {name!r:.60}, only {', '.join(tensors)}")
        output: dict[str, Any] = {"name": name, "datatype": _DATATYPES[tensor.dtype.name], "shape": tensor.shape}
        if binary:
            packed.append(_packed(tensor))
            outputs.append(output | {"parameters": {"binary_data_size": len(packed[-1])}})
        else:
            outputs.append(output | {"data": tensor.ravel().tolist()})
    parameters = {"size": size, "warnings": msgspec.json.encode(prediction.notices()).decode()}
    head = {"model_name": model.name, "model_version": model.manifest.version, "id": envelope.id or ""}
    text = msgspec.json.encode(head | {"parameters": parameters, "outputs": outputs})
    reply = Reply.of(200, "application/octet-stream" if packed else "application/json", b"".join([text, *packed]))
    reply.headers.extend([(JSON_LENGTH, b"%d" % len(text))] if packed else [])
    return reply
