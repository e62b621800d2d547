"""Whether an image's resolution shows any class at a size that the model learnt."""

import math
from collections.abc import Mapping, Sequence
from statistics import geometric_mean

from skydew.answers import Notice
from skydew.bundle import ObjectSizes

# Training zooms its crops by about this much.
_MARGIN = 1.3
# Enlarging by more shows no more detail, only larger pixels.
_MOST_USEFUL_SCALE = 6


def resolution_advice(
    classes: Mapping[str, ObjectSizes | None], metres_per_pixel: float, scales: Sequence[float]
) -> Notice | None:
    """None if any class fits, or might: a scale that suits the others could lose that one."""
    misfits = []
    for name, sizes in classes.items():
        if sizes is None or sizes.metres is None:
            return None
        (least, most), typical = sizes.pixels, geometric_mean(sizes.metres) / metres_per_pixel
        if any(least / _MARGIN <= typical * scale <= most * _MARGIN for scale in scales):
            return None
        best = geometric_mean(sizes.pixels) / typical
        seen = f"a typical {name} is {typical:.3g} px long, and the model learnt {least:.0f} to {most:.0f} px"
        misfits.append((abs(math.log(best)), best, seen))
    _, best, seen = min(misfits)
    advice = f"try scale={best:.2g}" if best <= _MOST_USEFUL_SCALE else "the image is too coarse for these objects"
    return Notice("resolution_mismatch", f"at {metres_per_pixel:.3g} m a pixel, {seen}; {advice}")
