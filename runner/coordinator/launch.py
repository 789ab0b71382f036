"""Beginning a run or taking one over. Whatever can be refused is refused before any write."""

import contextlib
import functools
import secrets
import time
import warnings
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
import scipy.linalg  # noqa: F401  (loads its BLAS, so that the limit on threads reaches it)
from threadpoolctl import threadpool_limits

from runner.convergence.rule import check_monitored
from runner.coordinator import earlier
from runner.coordinator.continuity import check_continuity
from runner.coordinator.feed import Dispatcher
from runner.coordinator.ledger import Ledger
from runner.coordinator.loop import Coordinator, Observer
from runner.coordinator.watch import Interrupted, Watch
from runner.inputs import bundle
from runner.inputs.loading import Loaded, load_model, load_stored
from runner.options import PLACEMENT, SAMPLING, STOPPING, Options, options_from
from runner.store.bucket import StoreError, Superseded
from runner.store.location import Location
from runner.store.run import Epoch, Manifest, Run
from runner.store.status import ChainStatus, Status
from runner.store.trace import Trace, array_names
from runner.workers import Pool, open_pool
from runner.workers.chains import worker_for_run
from runner.workers.provision import Provision
from samplers.adaptation.preflight import find_starts
from samplers.adaptation.settings import Settings, check_sampler, is_searchable
from samplers.adaptation.warmup import Planner
from samplers.chain.compiling import compile_agreeing, describe_compilation, leave_in_python
from samplers.checks import check_cheaply, has_checks
from samplers.errors import RunError

LIBRARIES = ("mcmc-runner", "numpy", "scipy", "numba", "zarr", "ray")
FEW_STARTS = 4


def start(
    model: Any,
    data: Any,
    out: Location | None,
    options: Options,
    observer: Observer,
    initial: Location | None = None,
) -> Status:
    watch = Watch()
    with watch.signals():
        if options.seed is None:
            options = msgspec.structs.replace(options, seed=secrets.randbelow(10**9))
        loaded = model if isinstance(model, Loaded) else load_model(model, data)
        run = Run(out or _fresh_folder(loaded.name))
        run.check_vacant()
        with _launched(run, loaded, options, watch) as launch:
            inherited = (
                None if initial is None else earlier.sampling_phase(Run(initial), loaded.program)
            )
            run.bucket.check_can_hold(array_names(loaded.program))
            key, inputs = bundle.pack(loaded.source, loaded.program.data.used, loaded.data_file)
            created = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            epoch, program = _epoch(options, key), loaded.program
            manifest = Manifest(
                model=loaded.name,
                created=created,
                variables=program.variables,
                moves=[planned.label for planned in program.schedule.moves],
                first=epoch,
            )
            if inherited:
                earlier.keep(run, epoch.token, inherited)
            run.create(manifest, inputs)
            return launch.coordinate(epoch, observer)


def resume(
    location: Location, model: Any, data: Any, given: Mapping[str, Any], observer: Observer
) -> Status:
    watch, run = Watch(), Run(location)
    with watch.signals():
        last, epoch = run.status(), run.latest_epoch()
        options_from(given, STOPPING + PLACEMENT)
        changed = {name: value for name, value in given.items() if value is not None}
        options = options_from(epoch.options.only(SAMPLING + STOPPING) | changed)
        is_repaired = model is not None or data is not None
        is_done = last.status == "converged" and last.target == options.target
        damaged = run.damaged_records()
        if is_done and not (is_repaired or damaged):
            return last
        loaded, edited = load_stored(run, epoch.inputs, model, data)
        with _launched(run, loaded, options, watch) as launch:
            check_continuity(run, loaded.program, edited, thorough=model is not None)
            launch.notes += [f"{key} was damaged. No draw is lost." for key in damaged]
            key = epoch.inputs
            if is_repaired:
                key, inputs = bundle.pack(loaded.source, loaded.program.data.used, loaded.data_file)
                run.bucket.put(key, inputs)
            elif edited:
                launch.notes.append(
                    f"Changed since the run began: {', '.join(edited)}. The run goes on with "
                    "its own copy; --model and --data take a repaired file."
                )
            following = _epoch(options, key)
            if moved := {n: v for n, v in following.versions.items() if epoch.versions.get(n) != v}:
                names = ", ".join(f"{name} {version}" for name, version in moved.items())
                launch.notes.append(
                    f"Resumed with {names}: new draws may differ from an unbroken run's."
                )
            return launch.coordinate(following, observer, insist=last.status == "not_converged")


def _fresh_folder(model: str) -> Path:
    name = Path(model.rpartition(":")[2]).stem
    return Path("mcmc-runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")


@functools.cache
def _versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in LIBRARIES}


def _epoch(options: Options, inputs: str) -> Epoch:
    kept = Options(**options.only(SAMPLING + STOPPING))
    return Epoch(options=kept, inputs=inputs, versions=_versions())


@contextlib.contextmanager
def _launched(run: Run, loaded: Loaded, options: Options, watch: Watch) -> Iterator["Launch"]:
    check_sampler(loaded.program, options.sampler)
    with (
        threadpool_limits(options.threads),
        warnings.catch_warnings(action="ignore"),  # wild starting points provoke them
        contextlib.closing(open_pool(options, options.workers or options.chains)) as pool,
    ):
        yield Launch(run, loaded, options, watch, pool)


class Launch:
    def __init__(
        self, run: Run, loaded: Loaded, options: Options, watch: Watch, pool: Pool
    ) -> None:
        self.run, self.program, self.options = run, loaded.program, options
        self.watch, self.pool, self.seed = watch, pool, options.seed or 0
        self.notes: list[str] = []
        # The search gives the chains their starts, so only checks need several.
        needs_few = is_searchable(self.program) and not has_checks(self.program)
        count = min(options.chains, FEW_STARTS) if needs_few else options.chains
        self.starts, self.evaluations = find_starts(
            self.program, self.seed, count, as_given=needs_few
        )
        self.evaluations += check_cheaply(self.program, self.starts)
        check_monitored(self.program.variables, options.monitor)
        self.provision = Provision(pool, loaded, options.threads)

    def coordinate(self, epoch: Epoch, observer: Observer, *, insist: bool = False) -> Status:
        run, options = self.run, self.options
        chains = [ChainStatus() for _ in range(options.chains)]
        status = Status(run=run.url, seed=self.seed, target=options.target, chains=chains)
        run.take_over(epoch)
        try:
            with self.watch.beating(run, status, options.max_time):
                observer(status)
                coordinator = self._coordinator(epoch, status, observer)
                first = coordinator.planner.first(
                    self.starts, options.chains, self.evaluations, earlier.kept(run)
                )
                halt = self.pool.halt if self.pool.is_inline else lambda: None
                with self.watch.gracefully(halt):
                    coordinator.run(first, insist=insist)
        except (RunError, Interrupted) as error:
            is_ours = isinstance(error, RunError) and not isinstance(error, Superseded)
            status.status, status.reasons = "failed" if is_ours else "interrupted", [str(error)]
            raise
        finally:
            status.seconds = self.watch.seconds
            with contextlib.suppress(StoreError):
                run.report(status)
        return status

    def _coordinator(self, epoch: Epoch, status: Status, observer: Observer) -> Coordinator:
        run, program, options = self.run, self.program, self.options
        compiled = msgspec.json.encode(compile_agreeing(program, self.starts))
        agreed = run.agree(f"decisions/compiled-{bundle.digest_in(epoch.inputs)}", compiled)
        # Compiled code rounds otherwise, so a run keeps to what it compiled at first.
        others = program.functions.keys() - msgspec.json.decode(agreed)
        leave_in_python(program, others, "the run began so")
        self.provision.start(
            functools.partial(worker_for_run, self.seed, run.url, run.bucket.get("run.json"))
        )

        manifest = run.manifest()
        first = manifest.first.options  # warm-up keeps its first aim, so that it replays alike
        settings = Settings(
            self.seed,
            first.sampler,
            first.ess,
            first.warmup,
            first.thin,
            first.groups,
            first.explore,
        )
        attributes = {"model": manifest.model, "seed": self.seed, "created_at": manifest.created}
        ledger = Ledger(run, Trace(run, program, options.chains, attributes))
        ledger.note(*describe_compilation(program), *self.notes)
        width = sum(variable.size for variable in program.variables) + 8
        dispatcher = Dispatcher(self.pool, run.bucket, options.checkpoint, width)
        return Coordinator(
            Planner(program, settings), dispatcher, ledger, options, self.watch, status, observer
        )
