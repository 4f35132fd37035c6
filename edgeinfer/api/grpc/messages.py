"""The messages of edgeinfer.v1 that report on models and requests."""

from edgeinfer.api.service import TracedRequest
from edgeinfer.errors import RequestError, printable
from edgeinfer.models.catalog import Status
from edgeinfer.models.version import Instance, ServedBy, Version
from edgeinfer.serving.request import Timing
from edgeinfer.serving.statistics import Totals
from edgeinfer.wire import inference_pb2 as pb
from edgeinfer.wire.codec import message_from_spec
from edgeinfer.wire.status import status_from_error


def message_from_served_by(served_by: ServedBy | None) -> pb.ServedBy | None:
    return pb.ServedBy(**vars(served_by)) if served_by else None


def message_from_error(error: RequestError) -> pb.Error:
    return pb.Error(code=status_from_error(error).value[0], message=printable(str(error)))


def write_timing(timing: Timing, message: pb.Timing) -> None:
    message.queue_ns = timing.queue_ns
    message.preprocess_ns = timing.preprocess_ns
    message.copy_in_ns = timing.copy_in_ns
    message.compute_ns = timing.compute_ns
    message.copy_out_ns = timing.copy_out_ns
    message.postprocess_ns = timing.postprocess_ns
    message.total_ns = timing.total_ns


def message_from_trace(request: TracedRequest) -> pb.TracedRequest:
    message = pb.TracedRequest(
        arrived_ns=request.arrived_ns,
        served_by=message_from_served_by(request.served_by),
        error=message_from_error(request.error) if request.error else None,
    )
    write_timing(request.timing, message.timing)
    for name, timing in request.stages.items():
        write_timing(timing, message.stages.add(name=name).timing)
    return message


def message_from_totals(name: str, totals: Totals, waiting: int) -> pb.ModelTotals:
    names = ("version", "succeeded", "dropped", "failed", "queue_ns", "compute_ns", "by_total_ns")
    return pb.ModelTotals(name=name, waiting=waiting, **{each: getattr(totals, each) for each in names})


def message_from_status(status: Status) -> pb.ModelStatus:
    return pb.ModelStatus(
        name=status.name,
        state=f"MODEL_STATE_{status.state.upper()}",
        served_by=message_from_served_by(status.served_by),
        reason=status.reason,
        progress=pb.Progress(**vars(status.progress)) if status.progress else None,
        notes=status.notes,
        interface_changes=map(printable, status.interface_changes),
        model_digest=status.model_digest,
        instances=(pb.Instance(**vars(instance)) for instance in status.instances),
        stages=(
            pb.StageStatus(
                name=printable(each.name), model=each.model, served_by=message_from_served_by(each.served_by)
            )
            for each in status.stages
        ),
    )


def metadata_from_version(name: str, version: Version, served_by: ServedBy) -> pb.ModelMetadata:
    return pb.ModelMetadata(
        name=name,
        served_by=message_from_served_by(served_by),
        inputs=map(message_from_spec, version.model_io.interface.inputs),
        outputs=map(message_from_spec, version.model_io.interface.outputs),
        labels=map(printable, version.model_io.labels),
        detects=version.model_io.detects,
        segments=version.model_io.segments,
        scores={name: kind for name in version.model_io.output_names if (kind := version.model_io.scores_of(name))},
        settings=(pb.Setting(**each._asdict()) for each in version.model_io.usage),
        placements=(_placement(each) for each in version.instances if each.manifest.placement.layers),
    )


def _placement(instance: Instance) -> pb.Placement:
    placement = instance.manifest.placement
    layers = (pb.Layer(name=printable(each.name), kind=each.kind, device=each.device) for each in placement.layers)
    return pb.Placement(device=instance.served_by.device, layers=layers, hand_overs=placement.hand_overs)
