"""A detector's recipe."""

from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from skydew.detection.options import DetectOptions
from skydew.models.detector.labels.source import LabelFormat as LabelFormat
from skydew.models.detector.labels.source import LabelSource as LabelSource
from skydew.models.recipe import BaseRecipe, Provenance
from skydew.validation import StrictModel

Share = Annotated[float, Field(ge=0, le=1)]
PerStage = tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
_NOT_DATA = ("teacher", "layer")
Selection = Literal["weak", "medium", "strict"]


class TrainingSource(LabelSource):
    """Labelled images to learn from."""

    scale: float = Field(1.0, ge=0.01, le=100)
    """Resample these images first, to bring their objects to the sizes that the model is to find."""
    incomplete_beside: dict[str, str] = Field(default_factory=dict)
    """A class that is incomplete only in images that hold another, as `{ ship = "harbor" }`."""
    incomplete_unless_labelled: list[str] = Field(default_factory=list)
    """Classes that are incomplete only in images where none of their objects is labelled."""
    teacher: Path | None = None
    """A checkpoint to imitate on these images, in place of `distillation.teacher`."""


class FurtherSource(TrainingSource):
    """Labelled images beside `data.train`."""

    share: float = Field(gt=0, lt=1)
    """Of the crops."""


class Unlabelled(StrictModel):
    """Imagery that a teacher labels, once."""

    images: Path
    """A folder, or one image."""
    teacher: Path
    """Any bundle's folder, or `default`."""
    scales: list[PositiveFloat] = Field([1.0, 1.3, 1.0, 0.8], min_length=1, max_length=16)
    """One view for each, each turned a quarter further than the last."""
    threshold: Share | None = None
    """The mean score over the views that makes an object. By default, four fifths of the teacher's own threshold."""
    uncertain: Share | None = None
    """The score in any view from which a box is not taught as background. By default, half the teacher's threshold."""
    share: float = Field(0.6, gt=0, lt=1)
    """Of the crops, beside `train`."""
    layer: Path | None = None
    """Also write the labels here, as .gpkg, .fgb or .geojson, to correct them in a GIS."""


_Source = TypeVar("_Source", bound=StrictModel)


class Data(Provenance):
    """Where the images are."""

    root: Path = Path()
    """The folder that the other paths of `data` start from."""
    train: TrainingSource | None = None
    """The labelled images."""
    unlabelled: Unlabelled | None = None
    sources: list[FurtherSource] = Field(default_factory=list)
    """Each crop comes from one source. `train` takes the share that these leave."""
    validation: Annotated[list[LabelSource], Field(min_length=1)] | LabelSource | None = None
    """Several sets are scored as one, and weigh alike in the threshold. By default, blocks of `train` are held out."""
    validation_share: float = Field(0.2, gt=0, le=0.5)
    """Of the objects, where blocks are held out."""
    without: list[str] = Field(default_factory=list)
    """Classes that the model is not to have. Set at export, it takes them out of a model that learnt them."""
    bands: list[PositiveInt] | None = None
    """The red, green and blue bands, or one grey band, counted from 1. The bundle remembers them."""
    value_range: tuple[float, float] | None = None
    """The values of black and white, for images that are not 8-bit. The bundle remembers them."""
    backgrounds: Path | None = None
    """A folder of images that hold none of the classes."""
    ground_resolution: PositiveFloat | None = None
    """Metres per pixel of `train`. By default, read from its georeferenced images."""
    object_metres: dict[str, tuple[PositiveFloat, PositiveFloat]] = Field(default_factory=dict)
    """The shortest and longest usual length of a class, where no resolution tells it."""
    cache_mb: NonNegativeInt = 256
    """Decoded images kept in memory."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        DetectOptions.parse({"bands": self.bands, "value_range": self.value_range})
        if not (self.train or self.unlabelled):
            raise ValueError("give train, or unlabelled with a teacher")
        unlabelled = self.unlabelled.share if self.train and self.unlabelled else 0
        if sum(source.share for source in self.sources) + unlabelled >= 1:
            raise ValueError("the shares of sources must sum to less than 1, since train takes the rest")
        return self

    @property
    def training_sources(self) -> list[TrainingSource]:
        """`train`, if there is one, and then `sources`."""
        return [self.train, *self.sources] if self.train else [*self.sources]

    @property
    def validation_sources(self) -> list[LabelSource]:
        """The sets of `validation`. There are none where blocks are held out."""
        return [self.validation] if isinstance(self.validation, LabelSource) else self.validation or []

    @property
    def source_teachers(self) -> list[Path]:
        """The teachers that single sources name, each once."""
        return list(dict.fromkeys(source.teacher for source in self.training_sources if source.teacher))

    def remaining(self, classes: list[str]) -> list[str]:
        """Return the classes that are not in `without`."""
        dropped = {name.casefold() for name in self.without}
        return [name for name in classes if name.casefold() not in dropped]

    def located(self, source: _Source) -> _Source:
        return source.model_copy(
            update={key: self.root / path for key, path in source if isinstance(path, Path) and key not in _NOT_DATA}
        )


class Architecture(StrictModel):
    """The network's shape. Teacher and student differ only in this."""

    backbone: Literal["resnet18", "resnet50", "resnet101"] = "resnet18"
    """The ResNet that is cut to `widths` and `blocks`."""
    pretrained: bool = True
    """Start from timm's ImageNet weights, cut to `widths` and `blocks`."""
    widths: PerStage = (64, 128, 256, 512)
    """The channels of each stage."""
    blocks: PerStage | None = None
    """By default, the backbone's own."""
    stem_kernel: Literal[5, 7] = 7
    """The side of the first convolution. 5 halves its time."""
    freeze_stem: bool = True
    """Keep a first convolution that starts from trained weights as it is."""
    pyramid_channels: PositiveInt = 96
    """The width of the pyramid and the head."""
    pyramid_kernel: Literal[1, 3] = 3
    """The side of the convolution that ends each level of the pyramid."""
    levels: int = Field(3, ge=3, le=5)
    """Strides 8, 16, 32 and so on."""
    head_convs: PositiveInt = 2
    """The head's depth."""
    centerness: bool = False
    """ATSS's own centerness branch and focal loss, in place of IoU-aware class scores."""
    rectangles: bool | None = None
    """Also learn each object's oriented rectangle. By default, where the labels have outlines."""
    anchor_scale: PositiveFloat = 5.0
    """An anchor's side, in strides."""
    input_scale: float = Field(1.0, ge=0.125, le=4)
    """Images are resampled by this before the network sees them."""

    @property
    def strides(self) -> list[int]:
        return [8 << level for level in range(self.levels)]


class Augmentation(StrictModel):
    """How training crops are made."""

    crop: int = Field(256, ge=64, multiple_of=32)
    """The side of a crop, after `input_scale`."""
    zoom: float = Field(1.3, ge=1, le=2)
    """Sizes vary by up to this factor, both ways."""
    mosaic: Share = 0.6
    """Crops made of four images."""
    rotation: Share = 0.5
    """Images turned by any angle, where labels have outlines. The rest turn by right angles."""
    colour: Share = 0.25
    """How far brightness, contrast, tint and saturation vary."""
    shuffle_colours: Share = 0.0
    """Images whose red, green and blue are put in a random order."""
    blur: Share = 0.0
    """Images that are blurred, as by a coarser sensor."""
    background: Share = 0.2
    """Pieces taken anywhere, rather than around an object."""
    balance: Share = 0.6
    """0 draws every object equally often, 1 every class."""


class Distillation(StrictModel):
    """ARSD. A weight of 0 switches its term off."""

    teacher: Path
    """Its checkpoint, which must know all the labels' classes, or `default` for the shipped student."""
    inherit: bool = False
    """Start from the teacher's most used channels."""
    feature_weight: NonNegativeFloat = 0.01
    """MCFI: imitation of the teacher's pyramid."""
    class_weight: NonNegativeFloat = 0.01
    """MCFI: imitation of its class logits."""
    box_weight: NonNegativeFloat = 0.1
    """SSRD: a loss towards its boxes."""
    soft_label_weight: NonNegativeFloat = 0.0
    """Not in ARSD: the teacher's scores as labels for every cell, background included."""
    imitate: Literal["objects", "whole"] = "objects"
    """Imitate only at objects, or the whole map."""
    level_selection: bool = True
    """An object is imitated on the one level that suits its size."""
    base_level: float = 3.0
    """k0: the level of an object as large as `reference_size`."""
    reference_size: PositiveFloat | None = None
    """S; by default, the crop's side."""
    area_weights: bool = True
    """Small objects count more."""
    selection: Selection = "strict"
    """SSRD's cells. weak: the teacher beats the anchor. medium: it beats the student. strict: who beats the anchor."""
    position_weights: bool = True
    """Cells near an object's centre count more."""


class DetectorRecipe(BaseRecipe):
    """How to train a detector. Without `distillation` it trains a teacher, or a student alone."""

    task: Literal["detector"]
    keep_classes: bool = False
    """Go on finding the classes of `start_from` that the labels lack."""
    keep_statistics: bool = False
    """Normalise by the batch-norm statistics of `start_from`, which suits few labels. `keep_classes` implies it."""
    data: Data
    network: Architecture = Architecture()
    augmentation: Augmentation = Augmentation()
    distillation: Distillation | None = None

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if self.start_from and self.distillation and self.distillation.inherit:
            raise ValueError("start_from and distillation.inherit both set the first weights; keep one")
        if self.data.source_teachers and not self.distillation:
            raise ValueError("a source's teacher needs [distillation], with the teacher of the other sources")
        if self.keep_classes and not self.start_from:
            raise ValueError("keep_classes needs start_from")
        if self.keep_statistics and not self.start_from:
            raise ValueError("keep_statistics needs start_from")
        return self
