"""What passes between the service and a job's process, as one line of JSON each way."""

import msgspec

from skydew.bundle import Device


class Launch(msgspec.Struct, kw_only=True):
    """On the process's standard input. The process ends when that closes, so it never outlives the service."""

    only_check: bool
    folder: str
    bundle: str
    device: Device
    sources: list[str]
    threads: int
    most_working_bytes: int
    most_megapixels: float


class Failure(msgspec.Struct):
    """On the standard output of a check that found a fault."""

    code: str
    message: str
