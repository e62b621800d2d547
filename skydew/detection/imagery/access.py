"""Which files and URLs a reader may open. Whoever runs strangers' jobs hands it a subclass that restricts them."""

from pathlib import Path

from skydew.errors import SkydewError


class ForbiddenError(SkydewError):
    """The input leads to a place that may not be read."""

    code = "forbidden"


class Access:
    """What a reader may open: here, everything. Each name that an input leads to is checked before it is read."""

    def upload(self, name: str) -> Path | None:
        """Give the uploaded file that a name stands for, if it stands for one."""
        return None

    def check_file(self, path: Path) -> None:
        """Raise unless an image, and the files that GDAL reads beside it, may be read."""

    def check_url(self, url: str) -> None:
        """Raise unless a URL may be asked for."""

    def address_for_gdal(self, url: str) -> str:
        """Give the address at which GDAL is to read a URL."""
        return url

    def refusal_of(self, url: str) -> ForbiddenError | None:
        """Say why GDAL could not read a URL, if that was because it led somewhere forbidden."""
        return None

    def vrt(self, place: Path | str) -> Path | str | bytes:
        """Give what GDAL is to open for the VRT at a path or URL."""
        return place

    def files_in_vrt(self, place: Path | str) -> list[str] | None:
        """Give the files and URLs that a VRT reads, or None if GDAL may be asked for them."""
        return None


UNRESTRICTED = Access()
