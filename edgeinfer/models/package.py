"""A drop's settings, labels and mean image, read from the store's copy."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePath

from edgeinfer.models.drop import Drop
from edgeinfer.settings.model import ModelSettings, read_model_settings
from edgeinfer.tensors import Array
from edgeinfer.vision.labels import read_labels
from edgeinfer.vision.preprocess import read_mean_image


@dataclass(frozen=True)
class Package:
    drop: Drop
    folder: Path
    settings: ModelSettings
    labels: tuple[str, ...] = ()
    labels_file: str | None = None
    mean_image: Array | None = None

    @property
    def model(self) -> Path:
        return self.folder / self.drop.model


def read_package(drop: Drop, folder: Path) -> Package:
    """Raises ModelError, which names the file at fault."""
    if drop.settings is None:
        return Package(drop, folder, ModelSettings())
    settings = read_model_settings(folder / drop.settings, drop.settings)
    labels_file, mean_file = (
        os.path.normpath(PurePath(drop.settings).parent / name) if name else None
        for name in (settings.labels, settings.image.mean_image)
    )
    labels = read_labels(folder / labels_file, labels_file) if labels_file else ()
    mean = read_mean_image(folder / mean_file, mean_file, settings.image.color) if mean_file else None
    return Package(drop, folder, settings, labels, labels_file, mean)
