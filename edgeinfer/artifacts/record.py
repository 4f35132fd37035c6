from pydantic import BaseModel, ConfigDict, ValidationError

from edgeinfer.errors import quote


class Record(BaseModel):
    """Data that is stored, or crosses to the build process. A new field needs a default."""

    model_config = ConfigDict(frozen=True)


def first_fault(error: ValidationError) -> str:
    """Where a document first departs from its schema, and how."""
    fault = error.errors(include_input=False)[0]
    place = ".".join(map(str, fault["loc"]))
    return f"{quote(place)}: {fault['msg']}" if place else fault["msg"]
