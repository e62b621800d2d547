"""Keeping a job to the folders and URL prefixes that the operator has listed."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from skydew.detection.imagery.access import Access, ForbiddenError
from skydew.detection.imagery.formats import driver_of
from skydew.detection.imagery.remote import is_url
from skydew.detection.imagery.secrets import public_url
from skydew.detection.imagery.sidecars import sidecars
from skydew.service.jobs.relay import Relay
from skydew.service.jobs.vrt import ConfinedVrt
from skydew.service.settings import variable

_DEFAULT_PORTS = {"http": 80, "https": 443}
_SIGNATURE_BYTES = 64

_Address = tuple[tuple[str, str | None, int], list[str]]
"""A URL's scheme, host and port, and the parts of its path."""


def _address(url: str) -> _Address | None:
    """Split a URL, or give None for one that a server might read as leading elsewhere."""
    try:
        parts = urlsplit(url)
        origin = parts.scheme.lower(), parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme.lower()]
    except (ValueError, KeyError):
        return None
    # Twice, as a proxy and the server behind it may each decode it.
    path = unquote(unquote(parts.path))
    steps = [step for step in path.split("/") if step]
    is_devious = "@" in parts.netloc or "\\" in url + path or any(step.partition(";")[0] == ".." for step in steps)
    return None if is_devious or not url.isprintable() else (origin, steps)


def _refusal(what: str) -> ForbiddenError:
    return ForbiddenError(f"{what} is outside the listed sources ({variable('job_sources')})")


class Confinement(Access):
    """An `Access` to the listed sources alone. Links and redirects are followed only to places that are listed too."""

    def __init__(self, sources: Sequence[str]) -> None:
        self._folders = [Path(each).resolve() for each in sources if not is_url(each)]
        self._prefixes = [address for each in sources if is_url(each) and (address := _address(each))]
        self._stand_ins: dict[str, Path] = {}

    def stand_in(self, name: str, file: Path) -> None:
        """Let a name mean an upload. It is read for its own pixels only, whatever the name suggests."""
        self._stand_ins[name] = file

    def upload(self, name: str) -> Path | None:
        return self._stand_ins.get(name)

    def listed(self, source: str) -> str:
        """Check a source as a request names it. A relative path starts from the service's own folder."""
        if is_url(source):
            self.check_url(source)
            return source
        if "://" in source or source.startswith("/vsi") or "\0" in source:
            raise _refusal("the source")
        self.check_inside(Path(source))
        return source

    def check_inside(self, path: Path) -> None:
        """Refuse a file outside the listed folders, alike whether or not it exists, so that nothing is learnt of it."""
        real = Path(os.path.realpath(path))
        if not any(real.is_relative_to(folder) for folder in self._folders):
            raise _refusal("a file that it names or links to")

    def check_file(self, path: Path) -> None:
        self.check_inside(path)
        for sidecar in map(Path, sidecars(str(path))):
            self.check_inside(sidecar)
            # GDAL opens a mask with any driver, so a VRT in its place could name other files.
            if sidecar.suffix == ".msk" and self.driver_of(sidecar) != "GTiff":
                raise _refusal("a mask that is not a TIFF")

    def driver_of(self, path: Path) -> str | None:
        with path.open("rb") as file:
            return driver_of(file.read(_SIGNATURE_BYTES))

    def check_url(self, url: str) -> None:
        if own := _address(url):
            for origin, steps in self._prefixes:
                if own[0] == origin and own[1][: len(steps)] == steps:
                    return
        raise _refusal(public_url(url))

    @cached_property
    def _relay(self) -> Relay:
        return Relay(self)

    def close(self) -> None:
        """Stop the relay, if a URL has started it."""
        if relay := vars(self).pop("_relay", None):
            relay.shutdown()
            relay.server_close()

    def address_for_gdal(self, url: str) -> str:
        self.check_url(url)
        return self._relay.address_of(url)

    def refusal_of(self, url: str) -> ForbiddenError | None:
        return self._relay.refusal

    def vrt(self, place: Path | str) -> bytes:
        return ConfinedVrt(self, place).document

    def files_in_vrt(self, place: Path | str) -> list[str]:
        return ConfinedVrt(self, place).files
