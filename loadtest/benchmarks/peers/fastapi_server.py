"""Plain FastAPI: a `def` route, which it runs in its thread pool."""

from typing import Annotated, Any

import uvicorn
from fastapi import Body, FastAPI
from pipeline import Pipeline, arguments

given = arguments()
app, pipeline = FastAPI(), Pipeline(given.graph)


@app.post("/detect")
def detect(body: Annotated[bytes, Body(media_type="application/octet-stream")]) -> dict[str, Any]:
    return pipeline(body)  # type: ignore[no-any-return]


uvicorn.run(app, port=given.port, access_log=False)
