"""Reads a source of the user's own."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from headrace.data import _checks, _compute
from headrace.data._compute import Compute, workers_for
from headrace.data._python_source import PythonSource, tasks_for
from headrace.data._read_arguments import parts_of
from headrace.data.context import DataContext
from headrace.data.dataset import Dataset
from headrace.data.datasource.datasource import Datasource, _checked_blocks
from headrace.runtime import _job, _membership

_REMOTE_ARGS = {
    "accelerator_type",
    "resources",
    "num_cpus",
    "num_gpus",
    "runtime_env",
    *_compute.HINTS,
} - {"name"}


def read_datasource(
    datasource: Datasource,
    *,
    parallelism: int = -1,
    concurrency: int | None = None,
    compute: Compute = None,
    override_num_blocks: int | None = None,
    ray_remote_args: dict[str, Any] | None = None,
    **read_args: Any,
) -> Dataset:
    """Reads a `Datasource`. Its tasks are made now, and run in workers for each pass.

    The rows come in the order of the tasks. Other keywords are those of `ray_remote_args`, such as
    `num_cpus`, or else go to an older source's `create_reader` or `prepare_read`.

    >>> class Greeting(headrace.data.Datasource):
    ...     def get_read_tasks(self, parallelism):
    ...         return [headrace.data.ReadTask(lambda: [{"word": ["hello"]}], None)]
    >>> headrace.data.read_datasource(Greeting()).take_all()
    [{'word': 'hello'}]
    """
    if not isinstance(datasource, Datasource):
        raise TypeError(f"read_datasource() takes an instance of a Datasource, not {datasource!r}")
    named = {name: read_args.pop(name) for name in _REMOTE_ARGS & read_args.keys()}
    remote_args = (ray_remote_args or {}) | {k: v for k, v in named.items() if v is not None}
    workers = workers_for("read_datasource", False, compute, concurrency, remote_args)
    blocks = parts_of(parallelism, override_num_blocks)
    estimate, get_tasks = _planners(datasource, read_args)
    wanted = blocks or tasks_for(estimate())
    shuffle = datasource._task_order
    made = _call_with_known(
        get_tasks,
        _checks.MOST_ROWS if shuffle and _makes_usual_tasks(datasource) else wanted,
        per_task_row_limit=None,
        data_context=DataContext.get_current(),
    )
    name = f"Read{datasource.get_name()}"
    tasks = list(made) if isinstance(made, Iterable) else None
    if tasks is None or not all(map(callable, tasks)):
        raise TypeError(f"{name}: get_read_tasks() must return a list of ReadTask")
    source = PythonSource(
        name=name,
        pieces=len(tasks),
        read=lambda index: _checked_blocks("A task", tasks[index]()),
        brief=datasource._has_brief_tasks,
    )
    # Where errors are tolerated, a bad file must not take others with it.
    grouped = 0 if DataContext.get_current().max_errored_blocks else wanted
    if not datasource.supports_distributed_reads and _membership.on_ray():
        workers = workers.on(_job.node_id())
    return source.dataset(workers, blocks, shuffle, grouped, datasource._provenance)


def _makes_usual_tasks(datasource: Datasource) -> bool:
    """Ours can be asked for a task for each file, so that it is files that are shuffled."""
    return type(datasource).get_read_tasks.__module__.startswith("headrace.")


def _planners(
    datasource: Any, read_args: dict[str, Any]
) -> tuple[Callable[[], float | None], Callable[..., Any]]:
    if type(datasource).get_read_tasks is not Datasource.get_read_tasks:
        for name in read_args:
            raise TypeError(
                f"read_datasource() got an unexpected keyword argument {name!r}. "
                f"Pass it to the constructor of {type(datasource).__name__}."
            )
    elif hasattr(datasource, "create_reader"):
        datasource = datasource.create_reader(**read_args)
    elif hasattr(datasource, "prepare_read"):
        return lambda: None, lambda count: datasource.prepare_read(count, **read_args)
    return datasource.estimate_inmemory_data_size, datasource.get_read_tasks


def _call_with_known(method: Callable[..., Any], first: Any, **newer: Any) -> Any:
    """Leaves out the arguments that a method written for an older Ray does not name."""
    names = inspect.signature(method).parameters
    return method(first, **{name: value for name, value in newer.items() if name in names})
