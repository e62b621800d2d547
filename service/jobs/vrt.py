"""A VRT written again, so that GDAL can read through it only what a job may read."""

import os
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urljoin
from xml.etree import ElementTree

from skydew.detection.imagery.access import ForbiddenError
from skydew.detection.imagery.formats import driver_of
from skydew.detection.imagery.remote import download, is_url
from skydew.errors import InvalidValueError

if TYPE_CHECKING:
    from skydew.service.jobs.confinement import Confinement

# What gdalbuildvrt and gdal_translate write. Other kinds of VRT have further ways to name a file.
_ELEMENTS = {
    *("VRTDataset", "SRS", "GeoTransform", "GCPList", "GCP", "VRTRasterBand", "MaskBand", "Description", "UnitType"),
    *("ColorInterp", "ColorTable", "Entry", "NoDataValue", "HideNoDataValue", "Offset", "Scale"),
    *("SimpleSource", "ComplexSource", "AveragedSource", "SourceFilename", "SourceBand", "SourceProperties"),
    *("SrcRect", "DstRect", "NODATA", "UseMaskBand", "ScaleOffset", "ScaleRatio", "LUT", "ColorTableComponent"),
    *("Exponent", "SrcMin", "SrcMax", "DstMin", "DstMax"),
}
_DROPPED = {"Metadata", "Histograms", "Overview", "OverviewList", "OpenOptions", "CategoryNames"}
# GDAL takes an attribute for the element of the same name, in any letter case.
_NAMING_ATTRIBUTES = {"subclass", "sourcefilename", "sourcedataset"}
_DEEPEST = 4
_MOST_BYTES = 64 << 20


class ConfinedVrt:
    """A VRT whose sources are checked, and named by a real path or a relayed URL, each with its one driver."""

    def __init__(self, confinement: "Confinement", place: Path | str) -> None:
        self._confinement = confinement
        self.files: list[str] = []
        """The files and URLs that it reads."""
        self.document = self._rewritten(place, 0)

    def _rewritten(self, place: Path | str, depth: int) -> bytes:
        if isinstance(place, Path):
            self._confinement.check_inside(place)
            with place.open("rb") as file:
                content = file.read(_MOST_BYTES)
        else:
            content = download(place, self._confinement)[0]
        try:
            root = ElementTree.fromstring(content)
        except ElementTree.ParseError as error:
            raise ForbiddenError("a VRT of a job may name only plain images and other VRTs") from error
        self._clean(root, place, depth)
        return bytes(ElementTree.tostring(root, "utf-8"))

    def _clean(self, element: ElementTree.Element, place: Path | str, depth: int) -> None:
        unknown = [name for name in element.attrib if name.lower() in _NAMING_ATTRIBUTES]
        if element.tag not in _ELEMENTS or (unknown and element.attrib[unknown[0]] != "VRTSourcedRasterBand"):
            raise ForbiddenError(f"a job reads only plain VRTs, and not one with this {element.tag:.40}")
        for child in list(element):
            if child.tag in _DROPPED:
                element.remove(child)
                continue
            self._clean(child, place, depth)
            if child.tag == "SourceFilename":
                is_relative = any(key.lower() == "relativetovrt" and value != "0" for key, value in child.items())
                child.text = self._source((child.text or "").strip(), is_relative, place, depth)
                child.attrib = {"relativeToVRT": "0"}

    def _source(self, name: str, is_relative: bool, place: Path | str, depth: int) -> str:
        """Give what GDAL is to open in place of a source's name."""
        confinement = self._confinement
        name = name.removeprefix("/vsicurl/")
        source: Path | str
        if is_url(name) or (isinstance(place, str) and is_relative):
            source = urljoin(str(place), name)
            self.files.append(source)
            driver = driver_of(download(source, confinement, head_only=True)[0])
            address = f"/vsicurl/{confinement.address_for_gdal(source)}"
        else:
            named = place.parent / name if is_relative and isinstance(place, Path) else Path(confinement.listed(name))
            confinement.check_file(source := named.absolute())
            if not source.is_file():
                raise InvalidValueError(f"the VRT names {source.name}, which is not there")
            self.files.append(os.path.normpath(source))
            driver, address = confinement.driver_of(source), str(source)
        if driver and "?" not in address:
            # Overviews are left out, as a file's metadata can name any other file as its overviews.
            return f"vrt://{address}?if={driver}&oo=OVERVIEW_LEVEL=NONE"
        if depth == _DEEPEST:
            raise InvalidValueError(f"the VRTs are nested more than {_DEEPEST} deep")
        return self._rewritten(source, depth + 1).decode()
