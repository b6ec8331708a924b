"""`remote`, and the functions that it makes."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from headrace._missing import missing
from headrace.runtime import _calls, _client, _context, _membership, _options
from headrace.runtime._actors import ActorClass
from headrace.runtime._protocol import Call

_DEFAULT_RETRIES = 3


class RemoteFunction:
    """A function that runs in a worker process."""

    def __init__(
        self,
        function: Callable[..., Any],
        options: Mapping[str, Any],
        export: _calls.Export | None = None,
    ) -> None:
        self._function = function
        self._options = _options.checked(options, _options.TASK, "A remote function")
        # The worker that catches an error is the one that tries again.
        self._export = export or _calls.Export((function, _options.retried_errors(self._options)))
        self.__name__ = getattr(function, "__name__", type(function).__name__)
        self.__doc__ = function.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"{self.__name__} is a remote function: call {self.__name__}.remote().")

    def __getattr__(self, name: str) -> NoReturn:
        raise missing("RemoteFunction", name)

    def options(self, **task_options: Any) -> "RemoteFunction":
        """Returns the same function with some options changed."""
        if _membership.on_ray():
            return self._on_ray.options(**task_options)  # type: ignore[no-any-return]
        export = None if "retry_exceptions" in task_options else self._export
        return RemoteFunction(self._function, {**self._options, **task_options}, export)

    @functools.cached_property
    def _on_ray(self) -> Any:
        from headrace.cluster import _core_api

        return _core_api.remote(self._function, self._options)

    def remote(self, /, *args: Any, **kwargs: Any) -> Any:
        """Starts a call, and returns an ObjectRef for each of its `num_returns` results."""
        if _membership.on_ray():
            return self._on_ray.remote(*args, **kwargs)
        client, options = _client.current(), self._options
        num_returns = options.get("num_returns", 1)
        if _calls.streams(self._function, num_returns):
            raise _calls.streaming_error(self.__name__)
        target = self._export.id_in(client)
        arguments, dependencies = _calls.pack_arguments(client, args, kwargs)
        call = Call(
            id=arguments.contents.id,
            name=options.get("name", self.__name__),
            target=target,
            method=None,
            results=_calls.new_results(num_returns),
            dependencies=dependencies,
            needs=_options.needs(self.__name__, options, 1, _context.own_needs()),
            max_retries=options.get("max_retries", _DEFAULT_RETRIES),
            max_calls=options.get("max_calls", 0),
        )
        return _calls.submit(client, call, arguments, num_returns)


@_membership.rays_on_a_cluster
def remote(*args: Any, **kwargs: Any) -> Any:
    """Makes a function run as tasks, or a class as actors, each in a process of its own.

    Use it as `@remote` or as `@remote(num_cpus=2)`. docs/runtime.md lists the options.

    >>> import headrace
    >>> @headrace.remote
    ... class Ledger:
    ...     total = 0
    ...     def add(self, amount):
    ...         self.total += amount
    ...         return self.total
    >>> ledger = Ledger.remote()
    >>> headrace.get([ledger.add.remote(amount) for amount in (5, 7)])
    [5, 12]
    """

    def decorate(code: Any) -> RemoteFunction | ActorClass:
        if isinstance(code, type):
            return ActorClass(code, kwargs)
        if not callable(code) or isinstance(code, RemoteFunction | ActorClass):
            raise TypeError(f"remote() takes a plain function or class, not {code!r}.")
        if inspect.iscoroutinefunction(code):
            raise TypeError("A remote function cannot be `async def`. An actor's methods can.")
        return RemoteFunction(code, kwargs)

    if len(args) > 1:
        raise TypeError("remote() takes one function or class. Options go by name.")
    return decorate(args[0]) if args else decorate
