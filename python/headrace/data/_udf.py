"""A user's function as a plan holds it. `_chain` calls it."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, Literal

from headrace.data._formats._export import check_format
from headrace.data._formats._import import describe


@dataclasses.dataclass(frozen=True)
class Udf:
    """A user's function, generator function or class, and how to call it."""

    kind: Literal["map_batches", "map", "flat_map", "filter"]
    name: str
    fn: Callable[..., Any]
    batch_format: str = "numpy"
    zero_copy_batch: bool = False
    fn_args: tuple[Any, ...] = ()
    fn_kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    fn_constructor_args: tuple[Any, ...] = ()
    fn_constructor_kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    calls: int = 1
    """How many may be in flight in one worker."""
    retried: tuple[type[BaseException], ...] = ()
    """The errors after which its input is tried again."""
    group_keys: list[str] | None = None
    """If set, its input is sorted by them, and it is called for each run of equal ones."""

    def __post_init__(self) -> None:
        check_format(self.batch_format)
        if not callable(self.fn):
            raise TypeError(f"{self.kind} needs a function or a class, not {describe(self.fn)}.")
        cls = self.fn if isinstance(self.fn, type) else type(self.fn)
        if not any("__call__" in vars(base) for base in cls.__mro__):
            raise TypeError(f"{self.name}: the class {cls.__name__} needs a __call__ method.")
        if cls is not self.fn and (self.fn_constructor_args or self.fn_constructor_kwargs):
            raise ValueError(
                f"{self.name}: fn_constructor_args and fn_constructor_kwargs need a class."
            )
        if self.kind in ("map", "filter") and self._is(
            inspect.isgeneratorfunction, inspect.isasyncgenfunction
        ):
            raise TypeError(
                f"{self.name}: {self.kind} cannot take a generator. Use flat_map to make "
                "any number of rows from each."
            )

    @property
    def is_async(self) -> bool:
        return self._is(inspect.iscoroutinefunction, inspect.isasyncgenfunction)

    def _is(self, *tests: Callable[[Any], bool]) -> bool:
        fn = self.fn
        while isinstance(fn, functools.partial):
            fn = fn.func
        method = (fn if isinstance(fn, type) else type(fn)).__call__
        return any(test(fn) or test(method) for test in tests)
