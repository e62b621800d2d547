"""Pascal VOC, which DIOR uses: one XML file for each image."""

from pathlib import Path

from lxml import etree

from skydew.errors import InvalidValueError
from skydew.models.detector.labels.collector import Collector, Label, numbers

_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


def _label(element: etree._Element, path: Path) -> Label:
    where = f"{path}:{element.sourceline}"
    box = []
    for side in ("xmin", "ymin", "xmax", "ymax"):
        value = element.find(f"bndbox/{side}")
        if value is None:
            raise InvalidValueError(f"{where}: the object has no <bndbox> with <{side}>")
        box += numbers([value.text], f"{path}:{value.sourceline}")
    flag = element.findtext("difficult", "").strip().lower()
    if flag not in _FLAGS:
        raise InvalidValueError(f"{where}: <difficult> must be 0 or 1 (got {flag!r:.40})")
    return Label(where, element.findtext("name", "").strip(), box, difficult=_FLAGS[flag])


def read_voc(files: dict[str, Path], collector: Collector) -> None:
    for name, path in files.items():
        try:
            root = etree.fromstring(path.read_bytes(), _PARSER)
        except etree.XMLSyntaxError as error:
            raise InvalidValueError(f"{path}:{error.lineno}: not valid XML: {error.msg}") from error
        for element in root.iter():
            element.tag = etree.QName(element).localname.lower() if isinstance(element.tag, str) else element.tag
        if root.tag != "annotation":
            raise InvalidValueError(f"{path}:{root.sourceline}: a VOC file starts with <annotation>")
        # The file's own name comes first: <filename> goes stale when images are renamed.
        image = collector.locate([name, root.findtext("filename", "").strip() or name], path)
        stated = numbers([root.findtext(f"size/{side}") or 0 for side in ("width", "height")], path)
        labels = [_label(element, path) for element in root.findall("object")]
        collector.add(image, collector.size(image, stated, path), labels)
