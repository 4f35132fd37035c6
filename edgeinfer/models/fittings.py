"""A model's serving settings, matched to its tensors."""

from edgeinfer.build.job import Manifest
from edgeinfer.errors import InvalidRequestError, ModelError
from edgeinfer.models.package import Package
from edgeinfer.tensors import Interface
from edgeinfer.vision.hints import Hints, read_hints
from edgeinfer.vision.labels import check_labels
from edgeinfer.vision.preprocess import NotAnImageInputError, Preprocessor


class Fittings:
    """Making one raises ModelError if the settings do not fit."""

    def __init__(self, package: Package, manifest: Manifest) -> None:
        interface, hints = manifest.interface, read_hints(manifest.metadata)
        if package.labels_file:
            check_labels(package.labels, package.labels_file, interface)
        self.labels = package.labels or hints.labels
        self._preprocessors: dict[str, Preprocessor] = {}
        self._objections: dict[str, str] = {}
        self._fit_images(package, interface, hints)

    def preprocessor(self, input_name: str) -> Preprocessor:
        """The error reads on from the input's name."""
        if input_name in self._objections:
            raise InvalidRequestError(f"takes no image: {self._objections[input_name]}; send a tensor")
        return self._preprocessors[input_name]

    def _fit_images(self, package: Package, interface: Interface, hints: Hints) -> None:
        settings = package.settings
        for spec in interface.inputs:
            try:
                self._preprocessors[spec.name] = Preprocessor(spec, settings.image, hints, package.mean_image)
            except NotAnImageInputError as error:
                self._objections[spec.name] = str(error)
        # A model may have a mask or the like beside its picture, which the settings need not suit.
        if "image" in settings.model_fields_set and not self._preprocessors:
            causes = "; ".join(self._objections.values())
            raise ModelError(f"{package.drop.settings}: [image] suits none of the model's inputs: {causes}")
