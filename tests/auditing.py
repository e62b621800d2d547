"""A stand-in for the person who checks an audit's cells in a GIS."""

import geopandas
import pyogrio


def check_cells(path, true, which="cell > 0"):
    """Replace the audit's objects with the true ones that touch its cells, and tick the cells that a query picks."""
    cells = geopandas.read_file(path, layer="cells")
    metadata = pyogrio.read_info(path, layer="cells")["layer_metadata"]
    true = true.to_crs(cells.crs)
    true[true.intersects(cells.union_all())][["label", "geometry"]].to_file(path, layer="objects")
    cells.assign(checked=cells.eval(which)).to_file(path, layer="cells", layer_metadata=metadata)
