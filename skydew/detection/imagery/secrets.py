"""Keeping the token of a signed URL out of outputs, records and messages."""

import logging
import re
from pathlib import PurePosixPath

# A path that ends in one of these names its file, so its query can only grant access, or pick a version.
_FILE_SUFFIXES = {".tif", ".tiff", ".jp2", ".vrt", ".jpg", ".jpeg", ".png", ".webp", ".json", ".geojson", ".gz"}
_VERSION = re.compile(r"versionid|generation|snapshot|version|v", re.IGNORECASE)
# Those of S3, CloudFront, Google Cloud and Azure, and the usual words.
_ACCESS = re.compile(
    r"x-(amz|goog)-.*|s(p|t|e|v|r|s|i|rt|ip|pr|dd|k[a-z]{1,3})|expires|policy"
    r"|.*(token|key|sig|secret|credential|auth|pass|accessid|jwt).*",
    re.IGNORECASE,
)
_USER = re.compile(r"(?<=://)[^/@\s]+@")
_QUERY = re.compile(r"""\?[^\s'"=]+=[^\s'"]*[^\s'".,:)]""")


def public_url(url: str) -> str:
    """The URL without what grants access. It names the same file after its token has been renewed."""
    address, hash_sign, assets = url.partition("#")
    path, _, query = _USER.sub("", address).partition("?")
    names_its_file = PurePosixPath(path).suffix.lower() in _FILE_SUFFIXES

    def is_kept(parameter: str) -> bool:
        name = parameter.partition("=")[0]
        return bool(_VERSION.fullmatch(name) if names_its_file else name and not _ACCESS.fullmatch(name))

    kept = "&".join(filter(is_kept, query.split("&")))
    return f"{path}{'?' if kept else ''}{kept}{hash_sign}{assets}"


def without_secrets(message: str) -> str:
    """The message without any URL's query or password."""
    return _QUERY.sub("", _USER.sub("", message))


def _censor(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage()), None
    return True


# GDAL's own warnings quote the URL.
for _name in ("rasterio._env", "rasterio._err"):
    logging.getLogger(_name).addFilter(_censor)
