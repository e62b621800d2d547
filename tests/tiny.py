"""Tiny recipes for both tasks, and their data."""

from skydew.models.ranker.logs.writing import write_log
from skydew.models.ranker.simulator.searches import simulate
from tests.pictures import write_squares

DETECTOR = """
task = "detector"
name = "squares"
output = "{folder}/run"
data.train.labels = "{train}"
data.validation.labels = "{validation}"
network = {{ pretrained = false, widths = [8, 8, 16, 16], blocks = [1, 1, 1, 1], pyramid_channels = 16 }}
augmentation = {{ crop = 96, colour = 0, mosaic = 0.2 }}
training = {{ steps = 6, batch_size = 4, learning_rate = 0.01, precision = "fp32", device = "cpu" }}
"""
RANKER = """
task = "ranker"
name = "tiny"
output = "{folder}/run"
data.logs = "{folder}/log.jsonl"
network.hidden = [16]
training = {{ steps = 6, batch_size = 8, learning_rate = 0.01, device = "cpu" }}
"""


def write_recipe(task, folder):
    if task == "detector":
        train, validation = write_squares(folder / "train", 12, 0), write_squares(folder / "val", 30, 1)
        text = DETECTOR.format(folder=folder, train=train, validation=validation)
    else:
        write_log((each.search for each in simulate(300, 100)), folder / "log.jsonl")
        text = RANKER.format(folder=folder)
    (folder / "recipe.toml").write_text(text)
    return folder / "recipe.toml"
