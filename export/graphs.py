"""From a torch module to one self-contained ONNX graph."""

import logging
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn

_OPSET = 18


def to_onnx(module: nn.Module, example: Tensor, free_axes: dict[int, Any], name: str, outputs: list[str]) -> bytes:
    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module.eval(),
            (example,),
            input_names=[name],
            output_names=outputs,
            dynamic_shapes=(free_axes,),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter records stack traces, and with them the paths of the exporting machine.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    return bytes(model.SerializeToString())
