"""Who may ask what: by the API key where there is one, and else by the origin of a browser's page."""

import hmac
import re
import socket
from collections.abc import Iterator, Mapping

from skydew.service.problems import RefusalError
from skydew.service.settings import Settings, variable

# These pages hold no data of users, and a browser cannot send the key when it opens them.
_OPEN_PATHS = re.compile(r"/(healthz|readyz|v2/health/(live|ready)|metrics|docs|openapi\.json|static/.*)?")
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_FORWARDED_HOST = re.compile(rb'\bhost="?([^";,\s]+)', re.IGNORECASE)
_DEFAULT_PORTS = {b"http": b":80", b"https": b":443"}
_PORT = re.compile(rb"\.?(:\d*)?$")
# No stranger can point these anywhere: an address, a name without a dot, or one in a domain that is not public.
_PRIVATE_NAME = re.compile(rb"[\d.]+|\[.*]|[^.]*|.*\.(localhost|local|localdomain|internal|lan|home\.arpa|svc)")


class Guard:
    """Checks a request by its head, before any of its body is read."""

    def __init__(self, settings: Settings) -> None:
        self._key = settings.api_key.get_secret_value().strip().encode() if settings.api_key else None
        self._origins = {origin.encode() for origin in settings.cors_origins}
        hosts = [settings.host, socket.gethostname(), *(origin.partition("://")[2] for origin in settings.cors_origins)]
        self._names = {_name_in(host.encode()) for host in hosts}

    def is_trusted(self, method: str, headers: Mapping[bytes, bytes]) -> bool:
        """Say whether a request has the key. If the service has none, say whether it is surely no DNS rebinding."""
        if self._key is None:
            return not (_is_from_a_page_without_tls(method, headers) and self._is_for_an_unknown_name(headers))
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        return scheme.lower() == b"bearer" and hmac.compare_digest(key.strip(), self._key)

    def check(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> None:
        """Raise the reason why a request is refused, if there is one."""
        if not self.is_trusted(method, headers) and not _OPEN_PATHS.fullmatch(path):
            if self._key is None:
                mend = f"list the address that you open it at in {variable('cors_origins')}, or set a key"
                raise RefusalError("forbidden", f"a browser may not call this service by an unknown name; {mend}")
            raise RefusalError("unauthorized", "the API key is missing or wrong; send Authorization: Bearer KEY")
        # CORS only hides the answer: any page can have a browser send a plain POST. None can add a key to it.
        if self._key is None and method not in _SAFE_METHODS and self._is_from_a_foreign_page(headers):
            mend = f"list its origin in {variable('cors_origins')}"
            raise RefusalError("forbidden", f"a page of another origin may not call this service; {mend}")

    def _is_for_an_unknown_name(self, headers: Mapping[bytes, bytes]) -> bool:
        """Say whether the host may be a stranger's name that was pointed here. A page can set any header but this."""
        if b"*" in self._origins or headers.get(b"origin", b"").lower() in self._origins:
            return False
        name = _name_in(headers.get(b"host", b""))
        return name not in self._names and not _PRIVATE_NAME.fullmatch(name)

    def _is_from_a_foreign_page(self, headers: Mapping[bytes, bytes]) -> bool:
        origin = headers.get(b"origin", b"").lower()
        if b"*" in self._origins or origin in self._origins:
            return False
        # The browser's own verdict holds behind any proxy, but it is sent only over TLS and to localhost.
        site = headers.get(b"sec-fetch-site")
        if site in (b"same-origin", b"same-site", b"cross-site"):
            return site != b"same-origin"
        return bool(origin) and not _is_own(origin, headers)


def _name_in(host: bytes) -> bytes:
    return _PORT.sub(b"", host.lower())


def _is_from_a_page_without_tls(method: str, headers: Mapping[bytes, bytes]) -> bool:
    """Say whether a browser sent a request over plain HTTP. Over TLS, the certificate vouches for the name."""
    if origin := headers.get(b"origin"):
        return not origin.lower().startswith(b"https://")
    # Browsers leave out Origin only when they read, and Sec-Fetch-* only without TLS. A page can set neither.
    if method not in _SAFE_METHODS or b"sec-fetch-mode" in headers:
        return False
    # A page can change Accept-Language, but cannot remove it.
    return b"accept-language" in headers or b"referer" in headers


def _is_own(origin: bytes, headers: Mapping[bytes, bytes]) -> bool:
    """Say whether a request was addressed to the host that its page came from.

    A foreign page cannot set any of these headers without a preflight request, which fails.
    """
    scheme, _, host = origin.partition(b"://")
    if not host:
        return False
    # The service's own pages send this, for proxies that pass on neither the host nor the port.
    if headers.get(b"x-page-origin") == origin:
        return True
    # The scheme is not compared, since a proxy may end TLS.
    default_port = _DEFAULT_PORTS.get(scheme, b"")
    return any(each.strip().lower().removesuffix(default_port) == host for each in _addressed_hosts(headers))


def _addressed_hosts(headers: Mapping[bytes, bytes]) -> Iterator[bytes]:
    yield headers.get(b"host", b"")
    yield from headers.get(b"x-forwarded-host", b"").split(b",")
    yield from _FORWARDED_HOST.findall(headers.get(b"forwarded", b""))
