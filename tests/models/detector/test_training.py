"""A detector's first weights and its teachers."""

from pathlib import Path

import pytest
import torch

from skydew.errors import InvalidValueError
from skydew.models.checkpoint import Checkpoint, load_start
from skydew.models.detector.network.detector import DetectorNetwork
from skydew.models.detector.training import DetectorJob
from skydew.models.training import read_recipe, train
from tests.tiny import write_recipe

pytestmark = pytest.mark.slow


def test_fine_tuning_keeps_the_shipped_student_and_learns_new_classes(tmp_path):
    recipe = write_recipe("detector", tmp_path)
    for labels in tmp_path.glob("*/labels.json"):
        labels.write_text(labels.read_text().replace('"red"', '"Ship"'))
    recipe.write_text("\n".join(line for line in recipe.read_text().splitlines() if not line.startswith("network")))
    job = DetectorJob(read_recipe(recipe, ["start_from=default"]))
    job.initialise()
    shipped, own = load_start(read_recipe(recipe, ["start_from=default"]).start_from, "detector"), job.module.student
    row = shipped.learned["classes"].index("ship")
    assert job.learned["classes"] == ["blue", "Ship"]
    assert torch.equal(own.head.classes.weight[1], shipped.part("student")["head.classes.weight"][row].float())
    assert torch.equal(own.backbone.conv1.weight, shipped.part("student")["backbone.conv1.weight"].float())


def test_a_smaller_network_is_pruned_from_its_start_and_a_larger_one_refused(tmp_path):
    recipe = write_recipe("detector", tmp_path)
    for labels in tmp_path.glob("*/labels.json"):
        labels.write_text(labels.read_text().replace('"red"', '"ship"').replace('"blue"', '"airplane"'))
    recipe.write_text("\n".join(line for line in recipe.read_text().splitlines() if not line.startswith("network")))
    changes = ["start_from=default", "distillation.teacher=default"]
    shipped = load_start(Path("default"), "detector")
    *early, third, fourth = shipped.recipe["network"]["widths"]
    job = DetectorJob(read_recipe(recipe, [*changes, f"network.widths={[*early, third - 16, fourth - 32]}"]))
    job.initialise()
    rows = [shipped.learned["classes"].index(name) for name in ("airplane", "ship")]
    pixels = next(job.batches(range(1), torch.device("cpu"))).pixels
    with torch.no_grad():
        wanted = DetectorNetwork.from_checkpoint(shipped)(pixels).logits[..., rows]
        pruned, taught = (network.eval()(pixels).logits for network in (job.module.student, job.module.teacher))
    torch.testing.assert_close(taught, wanted)
    # The layers are refitted on a few crops of noise, so the likeness is rough.
    assert torch.corrcoef(torch.stack([pruned.flatten(), wanted.flatten()]))[0, 1] > 0.8
    with pytest.raises(InvalidValueError, match="nor a smaller one"):
        DetectorJob(read_recipe(recipe, [*changes, "network.pyramid_channels=128"])).initialise()


def test_each_crop_imitates_its_own_sources_teacher(tmp_path):
    """With one source, its own teacher takes the whole place of the recipe's."""
    recipe = write_recipe("detector", tmp_path)
    first, second = (
        train(read_recipe(recipe, ["training.steps=2", f"training.seed={seed}", f"output={tmp_path}/{seed}"]))
        for seed in (1, 2)
    )

    def soft_label_loss(*changes):
        job = DetectorJob(read_recipe(recipe, ["distillation.soft_label_weight=1", *changes]))
        return job.module(next(job.batches(range(1), torch.device("cpu"))))["soft label"].item()

    of_first, of_second = (soft_label_loss(f"distillation.teacher={teacher}") for teacher in (first, second))
    assert of_first != of_second
    assert soft_label_loss(f"distillation.teacher={first}", f"data.train.teacher={second}") == of_second


def test_kept_statistics_stay_those_of_the_start_while_the_weights_learn(tmp_path):
    recipe = write_recipe("detector", tmp_path)
    start = train(read_recipe(recipe, ["training.steps=2"]))
    before = Checkpoint.load(start).part("student")

    def changed(keep):
        changes = [f"start_from={start}", f"keep_statistics={keep}", f"output={tmp_path / keep}", "training.steps=2"]
        after = Checkpoint.load(train(read_recipe(recipe, changes))).part("student")
        return {name.rpartition(".")[2] for name in before if not torch.equal(before[name], after[name])}

    assert changed("true") == {"weight", "bias"}
    assert changed("false") >= {"running_mean", "running_var"}
    with pytest.raises(InvalidValueError, match="keep_statistics needs start_from"):
        read_recipe(recipe, ["keep_statistics=true"])
