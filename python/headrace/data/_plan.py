"""A dataset's plan as Python keeps it: immutable, picklable, and handed to the engine to run."""

import dataclasses
import inspect
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from headrace._native import core
from headrace.data import _checks
from headrace.data._compute import ActorPoolStrategy, Workers
from headrace.data._dealing import WHOLE, Dealing
from headrace.data._handle import Handle
from headrace.data._native_steps import NativeStep
from headrace.data._origins import FileSource, Provenance, Seed, Source
from headrace.data._recipes import Recipe
from headrace.data._shipment import Shipment
from headrace.data._stored import Stored
from headrace.data._udf import Udf
from headrace.data.context import DataContext
from headrace.runtime import _gpus, _job, _notices, _pickling
from headrace.runtime._environment import Environment

_WORKER = "headrace.data._worker:serve"


@dataclasses.dataclass(frozen=True)
class Derived:
    """An origin that is made of all the rows of other plans."""

    name: str
    recipe: Recipe
    inputs: tuple["Plan", ...]

    def to_core(self, cores: int, splits: Sequence[Handle] = ()) -> core.Origin:
        plans = [plan.metadata() for plan in self.inputs]
        ids = [split.id for split in splits]
        return core.derived_origin(self.name, self.recipe.to_core(), plans, ids)


@dataclasses.dataclass(frozen=True)
class Apply:
    udf: Udf
    batch_rows: int
    keeps_rows: bool
    workers: Workers
    preload: tuple[str, ...] = ()
    """Modules that its workers are known to need."""
    keeps_places: bool = False
    """Whether its nth row out is made of its nth row in."""
    wrapped: Callable[..., Any] | None = None
    """The user's function, if `udf` only calls it."""
    reads: Provenance | None = None
    """Set if it is a source that is written in Python."""

    @property
    def name(self) -> str:
        return self.udf.name

    @property
    def expands(self) -> bool:
        fn = self.udf.fn
        return self.udf.kind == "flat_map" or any(
            map(inspect.isgeneratorfunction, (fn, type(fn).__call__))
        )

    @property
    def keeps_blocks(self) -> bool:
        """Whether it makes one block of each. Functions of rows cut large ones up."""
        return self.udf.kind == "map_batches" and not (self.batch_rows or self.expands)

    @property
    def stateful(self) -> bool:
        """Whether its workers keep what no other stage may inherit: an instance, a loop, a GPU."""
        is_pool = isinstance(self.workers.strategy, ActorPoolStrategy)
        return is_pool or self.udf.is_async or self.workers.gpus > 0


class Apart(Apply):
    """No function is fused with it."""

    @property
    def stateful(self) -> bool:
        return True


Step = NativeStep | Apply


@dataclasses.dataclass(frozen=True)
class Plan:
    origin: Source | Stored | Derived
    steps: tuple[Step, ...] = ()
    context: DataContext = dataclasses.field(
        default_factory=lambda: DataContext.get_current().copy()
    )
    keeps_order: bool = False
    """Whether its order matters, whatever the context says."""
    _splits: list[int] = dataclasses.field(init=False, default_factory=lambda: [0], compare=False)
    """How many it has had. Each starts an epoch further on, for seeds that change with those."""

    @property
    def name(self) -> str:
        names = [self.origin.name, *(step.name for step in self.steps)]
        if len(self.inputs) > 1:
            names[0] += f"({len(self.inputs)} datasets)"
        elif self.inputs:
            names.insert(0, self.inputs[0].name)
        return "->".join(names)

    @property
    def inputs(self) -> tuple["Plan", ...]:
        return self.origin.inputs if isinstance(self.origin, Derived) else ()

    def origins(self) -> Iterator[Source | Stored | Derived]:
        """Gives those of its inputs, at any depth, and then its own."""
        for plan in self.inputs:
            yield from plan.origins()
        yield self.origin

    @property
    def changes_by_epoch(self) -> bool:
        seeds: list[object] = []
        for origin in self.origins():
            if isinstance(origin, Derived):
                seeds += origin.recipe.arguments
            elif isinstance(origin, Stored | FileSource):
                seeds.append((origin if isinstance(origin, Stored) else origin.files).shuffle)
        return any(isinstance(seed, Seed) and seed.varies for seed in seeds)

    @property
    def is_repartitioned(self) -> bool:
        """Whether its blocks are still those that the user asked of `repartition`."""
        if any(isinstance(s, Apply) and not s.keeps_blocks for s in self.steps):
            return False
        if isinstance(self.origin, Stored):
            return self.origin.is_repartitioned
        return isinstance(self.origin, Derived) and self.origin.name == "Repartition"

    def in_order(self) -> "Plan":
        if self.keeps_order and all(plan.keeps_order for plan in self.inputs):
            return self
        origin = self.origin
        if isinstance(origin, Derived):
            origin = dataclasses.replace(origin, inputs=tuple(map(Plan.in_order, origin.inputs)))
        return dataclasses.replace(self, origin=origin, keeps_order=True)

    def derive(self, name: str, recipe: Recipe, *others: "Plan") -> "Plan":
        inputs = tuple(plan.in_order() for plan in (self, *others))
        return Plan(Derived(name, recipe, inputs), (), self.context, self.keeps_order)

    def with_own_epochs(self) -> "Plan":
        """Returns a copy whose splits are counted apart from this plan's."""
        return dataclasses.replace(self)

    def then(self, step: Step) -> "Plan":
        return dataclasses.replace(self, steps=(*self.steps, step))

    def metadata(self) -> core.Plan:
        """The plan without its functions, for what is known without running it or an engine."""
        return self._to_core(self.origin.to_core(1), 1, 0, None)

    @property
    def is_ordered(self) -> bool:
        """Whether every pass gives its rows in one order, which positions need."""
        own = self.keeps_order or bool(self.context.execution_options.preserve_order)
        return own and all(plan.is_ordered for plan in self.inputs)

    def ordered(self) -> "Plan":
        """Like `in_order`, but a plan that is ordered already stays itself, with its epochs."""
        return self if self.is_ordered else self.in_order()

    def next_outset(self, luck: int | None = None) -> core.Outset:
        """Where its next split would begin. `luck` stands in for seeds that were not given."""
        return core.Outset(self._splits[0], int.from_bytes(os.urandom(8)) if luck is None else luck)

    def split(
        self,
        dealing: Dealing = WHOLE,
        outset: core.Outset | None = None,
        *,
        homes: Sequence[str] = (),
        sink: tuple[Apply, core.Bundle] | None = None,
    ) -> Handle:
        """Hands the plan to the engine, which runs it once for each epoch of its consumers.

        On a cluster, those are expected on the nodes in `homes`, and a `sink` is a last step that
        takes bundles: see Spread in src/plan/plan.h.
        """
        origin, address = self.origin, self._address
        session = _job.session_at(address)
        room = _room_at(address)
        needs: list[object] = [origin.files.storage] if isinstance(origin, FileSource) else []
        if isinstance(origin, Derived):
            inputs = [plan.split() for plan in origin.inputs]
            if any(split.address != address for split in inputs):
                raise ValueError(f"{origin.name} cannot combine datasets of different jobs")
            needs += inputs
            start = origin.to_core(room.cores, inputs)
        else:
            start = origin.to_core(room.cores)
        shipment = Shipment(self.context, isinstance(room, core.Capacity), needs)
        whole, bundle = (self.then(sink[0]), sink[1]) if sink else (self, None)
        plan = whole._fitted(start, room, shipment)
        outset = outset or self.next_outset()
        self._splits[0] = outset.epoch + 1
        launch = settings = b""
        if any(isinstance(step, Apply) for step in whole.steps):
            environment = Environment.capture(preload=sorted(shipment.preload))
            launch = pickle.dumps(_job.Launch(_WORKER, b"", address, environment))
            # The context may hold the user's classes, which need the environment's sys.path.
            context, held = _pickling.dumps(self.context)
            settings = pickle.dumps((environment, context))
            needs += held
        common = plan, dealing.to_core(), outset, launch, settings
        if isinstance(room, core.Capacity):
            return Handle(address, session.spread(*common, room, list(homes), bundle), needs)
        return Handle(address, session.split(*common), needs)

    def stages(self) -> list[tuple[str, bool]]:
        """Returns the name of each stage that it would run as, and whether it needs processes."""
        room = _room_at(self._address)
        plan = self._fitted(self.origin.to_core(room.cores), room, None)
        return _job.session_at(self._address).stages(plan)

    @property
    def is_on_cluster(self) -> bool:
        return _job.is_cluster(self._address)

    @property
    def _address(self) -> str:
        first = next(self.origins())
        return first.store.address if isinstance(first, Stored) else _job.current().address

    def _fitted(self, origin: core.Origin, room: "_Room", shipment: Shipment | None) -> core.Plan:
        plan = self._within(room.gpus)
        gpus = plan._gpus_to_grow_into(room.gpus)
        return plan._to_core(origin, room.cores, gpus, shipment)

    def _within(self, gpus: int) -> "Plan":
        steps = [
            dataclasses.replace(step, workers=step.workers.within(gpus))
            if isinstance(step, Apply)
            else step
            for step in self.steps
        ]
        return dataclasses.replace(self, steps=tuple(steps))

    def _gpus_to_grow_into(self, present: int) -> float:
        """Divides the GPUs that pools of a fixed size leave among the other stages that use any."""
        left, growing = float(present), 0
        for step in self.steps:
            if isinstance(step, Apply) and step.workers.gpus:
                _gpus.require(present, step.name)
                left -= (step.workers.fixed_size or 0) * step.workers.gpus
                growing += step.workers.fixed_size is None
        return left / max(growing, 1)

    def _to_core(
        self,
        origin: core.Origin,
        cores: int,
        gpus: float,
        shipment: Shipment | None,
    ) -> core.Plan:
        return core.Plan(
            origin,
            [_step_to_core(step, cores, gpus, shipment) for step in self.steps],
            self.context._block_bytes,
            self.keeps_order or bool(self.context.execution_options.preserve_order),
            min(max(self.context.max_errored_blocks, -1), _checks.MOST_ROWS),
        )


_Room = core.Session | core.Capacity


def _room_at(address: str) -> _Room:
    """Returns what has the job's cores and GPUs."""
    session = _job.session_at(address)
    return session.capacity() if _job.is_cluster(address) else session


def _step_to_core(step: Step, cores: int, gpus: float, shipment: Shipment | None) -> core.Step:
    """Pickles a function only for a shipment."""
    if isinstance(step, NativeStep):
        return step.to_core()
    payload = b""
    at_start, most = step.workers.counts(cores, gpus)
    if step.udf.is_async:  # or the first worker's lanes would take all of a short input
        at_start = step.workers.fixed_size or at_start
    if shipment is not None:
        payload = shipment.add(step)
        if most * step.workers.cpus > cores:
            _notices.warn_once(
                f"{step.name} asks for {most * step.workers.cpus:g} CPUs and this job has {cores}. "
                "Its workers will run all the same, and share them."
            )
    lanes = step.workers.lanes(step.udf.is_async, step.udf.kind != "map_batches")
    return core.Step.udf(
        step.name,
        payload,
        step.batch_rows,
        step.keeps_rows,
        step.stateful,
        step.expands,
        at_start,
        most,
        lanes,
        step.workers.gpus,
        step.workers.retries.most,
        step.keeps_places,
        step.workers.needs(),
    )
