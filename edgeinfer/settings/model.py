"""A model's optional NAME.toml."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from edgeinfer.errors import ModelError
from edgeinfer.settings.parsing import Settings, read_toml, validate

_Size = Annotated[int, Field(gt=0, le=16384)]
_OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


class ShapeSettings(Settings):
    """The range of one dynamic input. A bare `max` fixes the input at that shape."""

    min: tuple[NonNegativeInt, ...]
    opt: tuple[NonNegativeInt, ...]
    max: tuple[NonNegativeInt, ...]

    @model_validator(mode="before")
    @classmethod
    def _fill(cls, values: Any) -> Any:
        if isinstance(values, dict) and "max" in values:
            opt = values.get("opt", values["max"])
            return {"min": opt, "opt": opt, **values}
        return values

    @model_validator(mode="after")
    def _ordered(self) -> "ShapeSettings":
        if not len(self.min) == len(self.opt) == len(self.max):
            raise ValueError("min, opt and max must have the same number of dimensions")
        if not all(a <= b <= c for a, b, c in zip(self.min, self.opt, self.max, strict=True)):
            raise ValueError("min <= opt <= max must hold in every dimension")
        return self


class ImageSettings(Settings):
    """How a picture becomes a tensor. None means that the model itself decides."""

    width: _Size | None = None
    height: _Size | None = None
    layout: Literal["nchw", "nhwc"] | None = None
    color: Literal["rgb", "bgr"] = "rgb"
    resize: Literal["stretch", "letterbox", "crop"] | None = None
    crop_fraction: float = Field(default=1.0, ge=0.1, le=1)
    interpolation: Literal["linear", "pillow-bilinear", "pillow-bicubic"] = "linear"
    scale: float | None = None
    mean: Annotated[tuple[float, ...], _OneOrMany] = (0.0,)
    std: Annotated[tuple[PositiveFloat, ...], _OneOrMany] = (1.0,)
    mean_image: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> "ImageSettings":
        if (self.width is None) != (self.height is None):
            raise ValueError("give both width and height, or neither")
        if self.crop_fraction != 1 and self.resize != "crop":
            raise ValueError('crop_fraction needs resize = "crop"')
        return self


class BuildSettings(Settings):
    """The settings that decide an engine. Changing one rebuilds it."""

    max_batch_size: PositiveInt | None = None
    shapes: dict[str, ShapeSettings] = Field(default_factory=dict)


class ModelSettings(BuildSettings):
    """All of a model's settings. Those added here change without a rebuild."""

    labels: str | None = None
    image: ImageSettings = ImageSettings()

    @property
    def build(self) -> BuildSettings:
        return BuildSettings(**{name: getattr(self, name) for name in BuildSettings.model_fields})

    @property
    def files(self) -> list[str]:
        """The files that these settings name, relative to the settings file."""
        return [name for name in (self.labels, self.image.mean_image) if name is not None]


def read_model_settings(path: Path, name: str) -> ModelSettings:
    """`name` is what the user calls the file."""
    try:
        return validate(ModelSettings, read_toml(path))
    except ValueError as error:
        raise ModelError(f"{name}: {error}") from None
