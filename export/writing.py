"""Putting a bundle together, and into its folder."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from skydew.bundle import FORMAT_VERSION, MANIFEST_FILE, Bundle, Manifest, Precision, checksum
from skydew.files import replacing
from skydew.models.recipe import Provenance


def assemble(graphs: dict[Precision, bytes], data: Provenance, **fields: Any) -> Bundle:
    """Graphs are named by their content, so a new one never overwrites one in use."""
    sums = {precision: checksum(graph) for precision, graph in graphs.items()}
    files = {precision: f"{precision}-{digest[:12]}.onnx" for precision, digest in sums.items()}
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        version=checksum("".join(sums.values()).encode())[:6],
        graphs=files,
        checksums={files[precision]: digest for precision, digest in sums.items()},
        training_data={"description": data.description, "terms": data.terms},
        **fields,
    )
    return Bundle(manifest, graphs)


def write_bundle(bundle: Bundle, folder: Path) -> None:
    """Replacing the manifest is the one step that changes bundles, so a kill leaves one of them whole."""
    old: set[str] = set()
    with suppress(OSError, ValueError):
        old = set(Manifest.model_validate_json((folder / MANIFEST_FILE).read_bytes()).graphs.values())
    for precision, file in bundle.manifest.graphs.items():
        with replacing(folder / file) as scratch:
            scratch.write_bytes(bundle.graphs[precision])
    with replacing(folder / MANIFEST_FILE) as scratch:
        scratch.write_text(bundle.manifest.model_dump_json(indent=2, exclude_none=True) + "\n", encoding="utf-8")
    for file in old - set(bundle.manifest.graphs.values()):
        (folder / file).unlink(missing_ok=True)
