"""The service's settings."""

import os
from pathlib import Path
from typing import Any, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from skydew.bundle import BUDGET_MS
from skydew.cores import usable_cores
from skydew.errors import InvalidValueError
from skydew.runtime import Device

MAX_DEADLINE_MS = 600_000
_PREFIX = "SKYDEW_"


class Settings(BaseSettings):
    """Each is also the variable `SKYDEW_<NAME>`; a flag wins over it."""

    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, allow_inf_nan=False)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    models: Path | None = None
    workers: int = Field(default_factory=usable_cores, ge=1, le=1024)
    device: Device = "auto"
    api_key: SecretStr | None = None
    deadline_ms: float = Field(BUDGET_MS, gt=0, le=MAX_DEADLINE_MS)
    slo_window_seconds: PositiveInt = 300
    access_log: bool = True
    reload_seconds: NonNegativeFloat = 1.0
    drain_seconds: NonNegativeFloat = 1.0
    upload_timeout_seconds: PositiveFloat = 10.0
    max_queued_requests: PositiveInt = 256
    max_queued_bytes: PositiveInt = 512 << 20
    max_detect_bytes: PositiveInt = 128 << 20
    max_files: PositiveInt = 64
    max_megapixels: PositiveFloat = 150
    max_decoded_bytes: PositiveInt = 1 << 30
    max_rank_bytes: PositiveInt = 16 << 20
    max_candidates: PositiveInt = 10_000

    @classmethod
    def load(cls, **flags: Any) -> Self:
        try:
            return cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            faults = (f"{variable(str(f['loc'][0]))}: {f['msg']} (got {f['input']!r})" for f in error.errors())
            raise InvalidValueError("; ".join(faults)) from error


def variable(setting: str) -> str:
    return _PREFIX + setting.upper()


def unknown_variables() -> list[str]:
    known = set(map(variable, Settings.model_fields))
    return sorted(name for name in os.environ if name.upper().startswith(_PREFIX) and name.upper() not in known)
