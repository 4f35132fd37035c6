"""One ONNX file to one TensorRT plan and its lock entry."""

import contextlib
from collections.abc import Callable

from edgeinfer.artifacts.job import Job, Refittable, Report, RiskyStep
from edgeinfer.artifacts.lock_file import Entry, Lock, pack_cache
from edgeinfer.artifacts.manifest import KERNELS_FILE, LOCK_FILE, PLAN_FILE, Manifest, NetworkDigests
from edgeinfer.artifacts.replay import Replay, check_replay, differences, summarize
from edgeinfer.builder.onnx.file import OnnxFile, read_onnx
from edgeinfer.builder.onnx.structure import take_apart
from edgeinfer.builder.risky_steps import risky
from edgeinfer.builder.samples import Samples
from edgeinfer.builder.shape_ranges import Ranges
from edgeinfer.builder.tensorrt import dla
from edgeinfer.builder.tensorrt.conversion import checked_copy
from edgeinfer.builder.tensorrt.locks import runtime_cache, selector, timing_cache
from edgeinfer.builder.tensorrt.locks.mechanism import Recording, ReplaySource
from edgeinfer.builder.tensorrt.network import Network
from edgeinfer.builder.tensorrt.precision.choice import Attempt, attempts
from edgeinfer.builder.tensorrt.precision.prepare import Preparer
from edgeinfer.builder.tensorrt.refit import network_digests, refit
from edgeinfer.builder.tensorrt.trial import Trial, try_engine
from edgeinfer.errors import DriftError, ModelError, quote_all
from edgeinfer.files import digest_bytes
from edgeinfer.runtime.tensorrt.backend import TensorRtBackend

_MECHANISMS: dict[str, Callable[[Network, ReplaySource], Recording]] = {
    "selector": selector.build,
    "timing-cache": timing_cache.build,
    "runtime-cache": runtime_cache.build,
}
_AVOIDED: dict[RiskyStep, str] = {
    "refit": "it was built, not refitted: {}",
    "refittable": "new weights will need a build, since an engine that could be refitted failed: {}",
}
_LEAST_WORKSPACE_MB = 16
_COMPILING_STARTS, _TRIAL_STARTS = 0.05, 0.85


def build_with_tensorrt(backend: TensorRtBackend, job: Job, report: Report) -> Manifest:
    """Takes the first precision that builds."""
    model, settings = read_onnx(job.model), job.recipe.settings
    hints = job.data.hints(model.metadata, model.interface)
    inputs = Ranges(model.interface, model.axis_names, settings, hints).applied()
    samples = Samples(inputs, job.data, hints, settings.calibration.batch_size)
    model = checked_copy(model, backend.library.edition, job.scratch, samples)
    *hopeful, last = attempts(job, model, can_run=backend.gpu is not None)
    notes = []
    for attempt in hopeful:
        try:
            return _Build(backend, job, model, samples, attempt, report).run([])
        except ModelError as error:
            if job.locking.mode == "strict":
                raise
            notes.append(f"precision auto took FP32, since FP16 failed: {error}")
    return _Build(backend, job, model, samples, last, report).run(notes)


class _Build:
    def __init__(
        self, backend: TensorRtBackend, job: Job, model: OnnxFile, samples: Samples, attempt: Attempt, report: Report
    ) -> None:
        self._backend, self._job, self._model, self._attempt, self._report = backend, job, model, attempt, report
        self._edition, self._samples = backend.library.edition, samples
        locked = job.locking.to_replay
        self._locked = locked if locked and locked.precision == attempt.precision else None
        has_kernels = self._edition.compiles_at_run_time
        self._locked_kernels = self._locked.unpack_cache() if self._locked and has_kernels else b""
        self._stored = self._engine_to_refit()
        self._digests: NetworkDigests | None = None
        self._profiles, self._used_calibrator = 0, False
        self._dla_parts: list[str] = []

    def run(self, notes: list[str]) -> Manifest:
        job, model = self._job, self._model
        with risky(job, "refit") if self._stored else contextlib.nullcontext():
            with self._backend.gpu or contextlib.nullcontext():
                recording, entry = self._refit(self._stored, notes) if self._stored else self._compile(notes)
            trial = self._try(notes)
            if trial:
                with contextlib.closing(trial.engine):
                    entry = self._completed(entry, trial)
                if job.recipe.device == "dla":
                    notes += dla.check_placement(trial.placement, job.recipe.target)
            replay = self._check_replay(entry, recording.no_miss, notes)
        (job.output / LOCK_FILE).write_bytes(Lock(entries=(entry,)).to_bytes())
        return Manifest(
            recipe=job.recipe,
            interface=trial.engine.interface if trial else model.interface,
            precision=self._attempt.precision,
            provisional=self._attempt.provisional,
            metadata=model.metadata,
            optional_inputs=model.optional_inputs,
            scores=model.traits.scores,
            notes=tuple(filter(None, [*model.notes, *job.locking.notes, self._attempt.note, *notes])),
            replay=replay,
            lock_digest=entry.digest,
            network=self._digests,
            refitted=bool(self._stored),
            used_calibrator=self._used_calibrator,
            **(trial.facts if trial else {}),
        )

    def _engine_to_refit(self) -> Refittable | None:
        same_graph = self._locked and self._locked.graph == self._model.graph_digest
        return self._job.refittable if same_graph and "refit" not in self._job.avoid else None

    def _is_refittable(self) -> bool:
        """A lock decides, as such an engine has other layers. Sparse kernels and INT8 depend on the weights' values."""
        if self._locked:
            return self._locked.refittable
        recipe = self._job.recipe
        suits = recipe.device == "gpu" and self._attempt.precision in ("fp32", "fp16")
        gains = recipe.settings.refit and not self._edition.compiles_at_run_time
        return gains and suits and not recipe.settings.sparse_weights and "refittable" not in self._job.avoid

    def _compile(self, notes: list[str]) -> tuple[Recording, Entry]:
        job, locked, mechanism = self._job, self._locked, self._edition.mechanism
        preparer = Preparer(self._backend, job, self._model, self._samples, self._report_compiling)
        network = preparer.network(self._attempt.precision)
        network.set_io_formats()
        one_profile = "profiles" in job.avoid or bool(locked and locked.one_profile)
        same_graph = locked if locked and locked.graph == self._model.graph_digest else None
        for_batches = network.choose_profiles(one_profile, same_graph.for_batches if same_graph else True)
        if one_profile:
            cause = job.avoid.get("profiles", "so its lock says")
            notes.append(f"batch 1 has no profile of its own, since an engine with two does not load: {cause}")
        if locked:
            network.workspace_mb = locked.workspace_mb
        elif job.locking.mode == "min-workspace" and mechanism != "selector":
            network.workspace_mb = network.workspace_mb or _LEAST_WORKSPACE_MB
        if self._is_refittable() and (digests := network_digests(take_apart(network.path))).weights:
            network.flags.append(network.library.trt.BuilderFlag.REFIT)
            self._digests = digests
        # A lock that says refittable has shown that such an engine builds.
        with risky(job, "refittable") if self._digests and not locked else contextlib.nullcontext():
            recording = self._record(network)
        (job.output / PLAN_FILE).write_bytes(recording.plan)
        notes += [*preparer.notes, *recording.notes]
        notes += (note.format(job.avoid[step]) for step, note in _AVOIDED.items() if step in job.avoid)
        self._profiles, self._dla_parts = len(network.profiles), network.dla_parts
        self._used_calibrator = preparer.used_calibrator
        return recording, Entry(
            platform=job.recipe.platform,
            device=job.recipe.device,
            settings=job.recipe.locked_settings,
            model=job.recipe.model_digest,
            graph=self._model.graph_digest,
            precision=self._attempt.precision,
            workspace_mb=network.workspace_mb,
            mechanism=mechanism,
            choices=recording.choices,
            unpinned=recording.unpinned,
            plan=digest_bytes(recording.plan) if self._edition.compiles_at_run_time else None,
            outputs={},
            ranges=preparer.ranges,
            calibrated_for=self._calibrated_for(notes),
            cache=pack_cache(recording.cache),
            refittable=self._digests is not None,
            one_profile=one_profile,
            for_batches=for_batches,
        )

    def _record(self, network: Network) -> Recording:
        locked, locking = self._locked, self._job.locking
        source = ReplaySource(
            choices=locked.choices if locked else {},
            cache=locked.unpack_cache() if locked else b"",
            foreign=locking.start_from.read_bytes() if locking.start_from else b"",
            least_workspace=locking.mode == "min-workspace",
        )
        self._report_compiling("compiling", 0)
        return _MECHANISMS[self._edition.mechanism](network, source)

    def _refit(self, stored: Refittable, notes: list[str]) -> tuple[Recording, Entry]:
        """The stored engine was built with the lock's choices, and keeps them."""
        job, locked = self._job, self._locked
        assert locked
        self._report_compiling("refitting", 0)
        preparer = Preparer(self._backend, job, self._model, self._samples, self._report_compiling)
        parts = take_apart(preparer.file(self._attempt.precision))
        self._digests = network_digests(parts)
        plan = refit(self._backend.library, stored, parts, self._digests, is_all_pinned=not locked.unpinned)
        recording = Recording(plan, locked.choices)
        (job.output / PLAN_FILE).write_bytes(recording.plan)
        notes.append("only its weights are new, so its engine was refitted")
        return recording, locked.model_copy(update={"model": job.recipe.model_digest, "outputs": {}})

    def _calibrated_for(self, notes: list[str]) -> str | None:
        table, earlier, digest = self._job.data.table, self._job.locking.reference, self._job.recipe.model_digest
        if table is None:
            return None
        if earlier and earlier.calibrated_for not in (None, digest):
            notes.append(f"the calibration table {table.name} is stale: it came with other weights; make it again")
        return earlier.calibrated_for if earlier else digest

    def _try(self, notes: list[str]) -> Trial | None:
        job, backend = self._job, self._backend
        if not backend.gpu:
            notes.append(f"checks left out: loading, a trial run and outputs, as {backend.no_gpu_reason}")
            return None
        self._report("trial run", _TRIAL_STARTS)
        # TensorRT 8.6.1 can fail to load an engine that has several profiles.
        with risky(job, "profiles") if self._profiles > 1 else contextlib.nullcontext():
            engine = backend.load(job.output / PLAN_FILE, self._model.interface, self._locked_kernels, job.dla_core)
        trial = try_engine(engine, job, self._model.traits.is_picky)
        trial.placement = trial.placement.with_dla_parts(self._dla_parts)
        notes += trial.notes
        return trial

    def _completed(self, entry: Entry, trial: Trial) -> Entry:
        """With what only running the engine can tell."""
        # A DLA's parts have the names of fused regions, but hold no choices.
        on_dla = tuple(layer.name for layer in trial.placement.layers if layer.device == "dla")
        unpinned = tuple(layer for layer in entry.unpinned if not layer.startswith(on_dla))
        cache = entry.cache
        if kernels := trial.engine.export_cache():
            # With nothing new in it, keep the very bytes: the daemon then shares the old version's.
            kernels = self._locked_kernels if len(kernels) == len(self._locked_kernels) else kernels
            (self._job.output / KERNELS_FILE).write_bytes(kernels)
            cache = pack_cache(kernels)
        return entry.model_copy(update={"outputs": trial.output_digests, "unpinned": unpinned, "cache": cache})

    def _check_replay(self, entry: Entry, no_miss: bool | None, notes: list[str]) -> Replay:
        earlier = self._job.locking.reference
        if entry.unpinned:
            notes.append(f"the lock cannot pin what is inside {quote_all(entry.unpinned, limit=3)}")
        if self._locked:
            replay = check_replay(self._locked, entry, no_miss)
        else:
            replay = Replay(algorithms="recorded", differences=tuple(differences(earlier, entry) if earlier else ()))
        if self._stored:
            if replay.differences:
                raise ModelError(f"a refit does not repeat the lock: {summarize(replay.differences)}")
            return replay.model_copy(update={"algorithms": "replayed"})
        if replay.differences and self._job.locking.mode == "strict":
            raise DriftError(f"it does not repeat its lock: {summarize(replay.differences)}. {_way_out(entry, replay)}")
        if earlier and not self._locked:
            notes.append(f"recorded afresh. Against the old lock: {summarize(replay.differences) or 'no difference'}")
        elif replay.differences:
            notes.append(f"the lock was replayed only in part: {summarize(replay.differences)}")
        return replay

    def _report_compiling(self, phase: str, fraction: float) -> None:
        self._report(phase, _COMPILING_STARTS + fraction * (_TRIAL_STARTS - _COMPILING_STARTS))


def _way_out(entry: Entry, replay: Replay) -> str:
    if entry.unpinned and "choices" in replay.verified:
        return (
            f"No lock can pin what is inside {quote_all(entry.unpinned, limit=3)}. Give every board one board's "
            f'{PLAN_FILE}, or build with lock_mode = "auto"'
        )
    return 'Record a new lock, or build with lock_mode = "auto"'
