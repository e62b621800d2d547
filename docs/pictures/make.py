"""Draws the manual's pictures, from the shipped models and made-up inputs: `make pictures`."""

import io
from datetime import datetime
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from PIL import Image

from skydew import Detector, Ranker
from skydew.detection.sample import sample_tile
from skydew.detection.sample_survey import METRES, sample_survey
from skydew.ranking.sample import sample_search

HERE = Path(__file__).parent
ROWS = 6
BREAKS = {"weekdays": "not a Thursday", "max_nights": "too long", "max_price": "too dear"}


def save_drawn(result: Any, name: str) -> None:
    Image.open(io.BytesIO(result._repr_png_())).save(HERE / name, quality=85)


def draw_page(axes: Any, title: str, offers: list[dict[str, Any]], unmet: dict[str, list[str]]) -> None:
    axes.set_title(title, loc="left", fontweight="bold")
    axes.set(xlim=(0, 1), ylim=(ROWS - 0.5, -0.5))
    axes.axis("off")
    for row, offer in enumerate(offers[:ROWS]):
        broken = unmet[offer["id"]]
        leaves = datetime.fromisoformat(offer["outbound"]["departure"])
        cells = {
            0.02: offer["destination"],
            0.13: f"{leaves:%a %d %b, %H:%M}",
            0.44: "1 stop" if offer["outbound"]["stops"] else "direct",
            0.57: f"¥{offer['price']:,}",
            0.72: BREAKS.get(broken[0], broken[0]) if broken else "as asked",
        }
        axes.axhspan(row - 0.45, row + 0.45, color="#fbe9e7" if broken else "#e6f4ea")
        for x, text in cells.items():
            axes.text(x, row, text, va="center")


def draw_ranking() -> None:
    search = sample_search(300) | {"diversity": {"max_per_destination": 1}}
    ranking = Ranker.load().rank(search).ranking
    offers = {offer["id"]: offer for offer in search["candidates"]}
    unmet = {str(row.id): row.unmet for row in ranking}
    figure = Figure(figsize=(5.12, 5.12), layout="constrained")
    figure.suptitle("Beijing to anywhere, on a Thursday in January, for 3 to 5 nights", fontsize=10)
    cheapest, ranked = figure.subplots(2)
    draw_page(cheapest, "Cheapest first", sorted(offers.values(), key=lambda offer: offer["price"]), unmet)
    draw_page(ranked, "Skydew", [offers[row.id] for row in ranking], unmet)
    figure.savefig(HERE / "rank.png", dpi=100)


if __name__ == "__main__":
    detector = Detector.load()
    save_drawn(detector.detect(sample_tile()), "detect.jpg")
    farms = sample_survey(5, seed=1).pixels[512:1024, :768]
    save_drawn(detector.detect(farms, resolution=METRES, classes="storage_tank"), "survey.jpg")
    draw_ranking()
