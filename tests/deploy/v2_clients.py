"""Run in an environment that has tritonclient and kserve: prints what each gets from the service at a port."""

import asyncio
import json
import sys
from pathlib import Path

import numpy as np
import tritonclient.http as triton
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

ADDRESS = f"127.0.0.1:{sys.argv[1]}"
CALLS = {
    "detector": ("image", Path(sys.argv[2]).read_bytes(), ("labels", "scores", "boxes")),
    "ranker": ("request", Path(sys.argv[3]).read_bytes(), ("ids", "scores")),
}


def plain(tensor):
    return [each.decode() if isinstance(each, bytes) else each for each in tensor.tolist()]


def by_triton(model, name, content, outputs, **options):
    client, tensor = triton.InferenceServerClient(ADDRESS), triton.InferInput(name, [1], "BYTES")
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready(model)
    assert client.get_model_metadata(model)["inputs"][0]["name"] == name
    tensor.set_data_from_numpy(np.array([content], object))
    answer = client.infer(model, [tensor], **options)
    return [plain(answer.as_numpy(output)) for output in outputs]


async def by_kserve(model, name, content, outputs):
    client, url, tensor = (
        InferenceRESTClient(RESTConfig(protocol="v2")),
        f"http://{ADDRESS}",
        InferInput(name, [1], "BYTES"),
    )
    assert await client.is_server_live(url)
    assert await client.is_server_ready(url)
    assert await client.is_model_ready(url, model)
    tensor.set_data_from_numpy(np.array([content], object), binary_data=name == "image")
    answer = await client.infer(url, InferRequest(model, [tensor]), model)
    return [plain(answer.get_output_by_name(output).as_numpy()) for output in outputs]


compressed = {"request_compression_algorithm": "gzip", "timeout": 5_000_000}
answers = {
    model: [by_triton(model, *call), by_triton(model, *call, **compressed), asyncio.run(by_kserve(model, *call))]
    for model, call in CALLS.items()
}
print(json.dumps(answers))
