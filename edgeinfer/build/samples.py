"""Inputs for calibration and checks: the user's data, prepared exactly as in serving, or else made up."""

import itertools
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from edgeinfer.build.job import Data
from edgeinfer.errors import InvalidRequestError, ModelError, quote, quote_all
from edgeinfer.runtime.samples import sample, usual_shape
from edgeinfer.tensors import DYNAMIC, Array, TensorSpec
from edgeinfer.vision.hints import Hints
from edgeinfer.vision.images import MAX_FILE_PIXELS, EncodedImage, decode
from edgeinfer.vision.preprocess import NotAnImageInputError, Preprocessor, read_mean_image

Batch = dict[str, Array]

_CHECKED_SAMPLES = 8


class Samples:
    def __init__(self, inputs: Sequence[TensorSpec], data: Data, hints: Hints, batch_size: int) -> None:
        self._inputs, self._data, self._hints = inputs, data, hints
        mean = data.mean_image
        self._mean_image = read_mean_image(mean, mean.name, data.image.color) if mean else None
        leading = (inputs[0].shape or (1,))[0] if inputs else 1
        self._files_in_a_batch = batch_size if leading == DYNAMIC else 1

    def batches(self) -> Iterator[Batch]:
        """The user's data. A last batch that is not full is left out, since TensorRT calibrates at one shape."""
        samples, size = self._read_all(), min(self._files_in_a_batch, len(self._data.samples))
        while len(group := list(itertools.islice(samples, size))) == size > 0:
            yield (group[0] if size == 1 else {name: np.concatenate([g[name] for g in group]) for name in group[0]})

    def for_checks(self, made_up: Mapping[str, Array] | None = None) -> Iterator[Batch]:
        """A few of the user's samples. Without any, `made_up`, with a prepared picture wherever one fits."""
        if self._data.samples:
            yield from itertools.islice(self._read_all(), _CHECKED_SAMPLES)
            return
        inputs = dict(made_up or {spec.name: sample(spec.dtype, usual_shape(spec)) for spec in self._inputs})
        blotches = Image.fromarray(np.random.RandomState(0).randint(256, size=(24, 24, 3), dtype=np.uint8))
        for spec in self._inputs:
            try:
                picture = self._preprocessor(spec)(blotches)
            except NotAnImageInputError:
                continue
            if picture.shape == inputs[spec.name].shape:
                inputs[spec.name] = picture
        yield inputs

    def _read_all(self) -> Iterator[Batch]:
        shapes = None
        for name, path in self._data.samples.items():
            try:
                batch = self._read(path)
                shapes = shapes or {key: array.shape for key, array in batch.items()}
                if any(array.shape != shapes[key] for key, array in batch.items()):
                    raise InvalidRequestError("has another shape than the first; give all the same")
            except InvalidRequestError as error:
                raise ModelError(f"the calibration file {name} {error}") from None
            except (NotAnImageInputError, ValueError, EOFError, zipfile.BadZipFile) as error:
                raise ModelError(f"the calibration file {name} cannot be used: {error}") from None
            yield batch

    def _read(self, path: Path) -> Batch:
        first = self._inputs[0]
        if path.suffix.lower() == ".npz":
            with np.load(path) as archive:
                batch = dict(archive)
        elif path.suffix.lower() == ".npy":
            batch = {first.name: np.load(path)}
        else:
            batch = {first.name: self._preprocessor(first)(decode(EncodedImage(path.read_bytes()), MAX_FILE_PIXELS))}
        if batch.keys() != {spec.name for spec in self._inputs}:
            raise ValueError(f"the inputs are {quote_all(spec.name for spec in self._inputs)}; give each in an .npz")
        for spec in self._inputs:
            if batch[spec.name].ndim + 1 == len(spec.shape or ()):
                batch[spec.name] = batch[spec.name][None]
            try:
                spec.check(batch[spec.name])
            except InvalidRequestError as error:
                raise ValueError(f"input {quote(spec.name)} {error}") from None
        return batch

    def _preprocessor(self, spec: TensorSpec) -> Preprocessor:
        return Preprocessor(spec, self._data.image, self._hints, self._mean_image)
