"""Where a child starts: what must be done before its libraries are imported."""

import sys

from skydew.allocator import collect_rarely
from skydew.ranking.places.directory import directory


def main() -> None:
    """Run a child, whose role is the last argument."""
    collect_rarely()
    if sys.argv[-1] == "front":
        # The first search that names a place would otherwise hold up every other request. Loading leaves 14 MB of
        # gaps that Python cannot give back, and the imports fill them.
        directory()
    from skydew.service.processes import child

    child.main()
