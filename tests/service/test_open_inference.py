"""`/v2`. The real clients are tried in `tests/deploy`, since they need an environment of their own."""

import base64
import json
import struct

import numpy as np
import pytest

from skydew.ranking.sample import sample_search


def tensor(name, **more):
    return {"name": name, "shape": [1], "datatype": "BYTES"} | more


@pytest.mark.parametrize("scale", [1, 3])
def test_binary_and_json_tensors_give_the_native_answer(service, tile, scale):
    native = service.post(f"/detect?scale={scale}", content=tile).json()["results"][0]["detections"]
    request = {
        "id": "7",
        "inputs": [tensor("image", data=[base64.b64encode(tile).decode()])],
        "parameters": {"scale": scale},
    }
    answer = service.post("/v2/models/detector/infer", json=request).json()
    boxes, scores, labels = answer["outputs"]
    assert (answer["id"], boxes["shape"], labels["data"]) == ("7", [len(native), 4], [each["label"] for each in native])
    assert scores["data"] == pytest.approx([each["score"] for each in native])

    request["inputs"] = [tensor("image", parameters={"binary_data_size": 4 + len(tile)})]
    head = json.dumps(request | {"outputs": [{"name": "boxes", "parameters": {"binary_data": True}}]}).encode()
    body, headers = head + struct.pack("<I", len(tile)) + tile, {"Inference-Header-Content-Length": str(len(head))}
    answer = service.post("/v2/models/detector/infer", content=body, headers=headers)
    packed = answer.content[int(answer.headers["inference-header-content-length"]) :]
    np.testing.assert_allclose(np.frombuffer(packed, "<f4").reshape(-1, 4), [each["box"] for each in native], rtol=1e-6)
    assert service.post("/v2/models/detector/infer", content=body[:-1], headers=headers).status_code == 400


def test_a_ranker_by_its_version(service):
    search, described = json.dumps(sample_search(9)), service.get("/v2/models/ranker").json()
    path = f"/v2/models/ranker/versions/{described['versions'][0]}"
    assert service.get(f"{path}/ready").json()["ready"]
    ids, scores = service.post(f"{path}/infer", json={"inputs": [tensor("request", data=[search])]}).json()["outputs"]
    native = service.post("/rank", content=search).json()["ranking"]
    assert list(zip(ids["data"], scores["data"], strict=True)) == [(each["id"], each["score"]) for each in native]


@pytest.mark.parametrize(
    ("model", "request_", "status", "cause"),
    [
        ("nothing", {}, 404, "nothing"),
        ("ranker/versions/0", {}, 404, "version"),
        ("ranker", {"inputs": [tensor("image", data=["{}"])]}, 422, "named request"),
        ("ranker", {"inputs": [tensor("request", data=[])]}, 422, "one string"),
        (
            "ranker",
            {"inputs": [tensor("request", data=['{"candidates": []}'])], "outputs": [{"name": "x"}]},
            422,
            "only ids",
        ),
        ("detector", {"inputs": [tensor("image", data=["é"])]}, 422, "base64"),
        ("detector", {"inputs": [tensor("image", data=["AAAA"])], "parameters": {"treshold": 1}}, 422, "treshold"),
    ],
)
def test_errors_have_the_protocols_form(service, model, request_, status, cause):
    answer = service.post(f"/v2/models/{model}/infer", json=request_)
    assert (answer.status_code, cause in answer.json()["error"]) == (status, True)
