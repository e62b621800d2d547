"""A trained detector rearranged for speed. It computes the same values."""

import copy
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from skydew.detection.pixels import PIXEL_MEAN, PIXEL_SPREAD
from skydew.models.detector.head import Tower
from skydew.models.detector.network import DetectorNetwork


class _FoldedTower(nn.Module):
    """Each level gets its own copy of the convolutions, with its statistics folded in."""

    def __init__(self, tower: Tower, levels: int) -> None:
        super().__init__()
        self.levels = nn.ModuleList()
        for level in range(levels):
            layers = nn.Sequential()
            for conv, norm in zip(tower.convs, list(tower.norms)[level::levels], strict=True):
                assert isinstance(conv, nn.Conv2d)
                assert isinstance(norm, nn.BatchNorm2d)
                layers.extend([fuse_conv_bn_eval(conv, norm), nn.ReLU()])
            self.levels.append(layers)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        return [layers(level) for layers, level in zip(self.levels, maps, strict=True)]


def _fold_norms(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                parent.add_module(conv_name, fuse_conv_bn_eval(conv, norm))
                parent.add_module(norm_name, nn.Identity())


def _packed_stem(stem: nn.Conv2d) -> nn.Module:
    """The 7×7 stride-2 stem as a 4×4 one on 2×2 blocks: int8 kernels are slow on three channels."""
    packed = nn.Conv2d(12, stem.out_channels, 4)
    kernel = functional.pad(stem.weight, (1, 0, 1, 0)).reshape(-1, 3, 4, 2, 4, 2)
    packed.weight = nn.Parameter(kernel.permute(0, 3, 5, 1, 2, 4).reshape(-1, 12, 4, 4))
    packed.bias = stem.bias
    return nn.Sequential(nn.ZeroPad2d((2, 1, 2, 1)), packed)


class FoldedDetector(nn.Module):
    """RGB bytes [1, H, W, 3] to boxes [1, A, 4] and scores [1, A, classes]."""

    @torch.no_grad()
    def __init__(self, student: DetectorNetwork) -> None:
        super().__init__()
        self.student = copy.deepcopy(student).eval()
        backbone, head = self.student.backbone, self.student.head
        head.add_module("tower", _FoldedTower(head.tower, student.architecture.levels))
        _fold_norms(self.student)
        backbone.add_module("conv1", _packed_stem(backbone.conv1))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        rows, columns = pixels.shape[1] // 2, pixels.shape[2] // 2
        blocks = pixels.reshape(rows, 2, columns, 6).transpose(1, 2).reshape(1, rows, columns, 12)
        prediction = self.student.predict((blocks.permute(0, 3, 1, 2).float() - PIXEL_MEAN) / PIXEL_SPREAD)
        return prediction.boxes, prediction.scores()
