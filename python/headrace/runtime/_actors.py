"""Remote classes, and handles to their instances."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any, Generic, NoReturn, TypeVar

from headrace.exceptions import ActorAlreadyExistsError
from headrace.runtime import _calls, _client, _context, _membership, _objects, _options
from headrace.runtime._objects import ObjectRef
from headrace.runtime._protocol import ActorInfo, Call, new_id

T = TypeVar("T")
_ASYNC_CONCURRENCY = 1000
_GENERATOR = -1  # in place of a method's number of results


class ActorClass:
    """A class whose instances each live in a process of their own."""

    def __init__(
        self, kind: type, options: Mapping[str, Any], export: _calls.Export | None = None
    ) -> None:
        self._class = kind
        self._options = _options.checked(options, _options.ACTOR, "An actor")
        self._export = export or _calls.Export(kind)
        self.__name__ = kind.__name__
        self.__doc__ = kind.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"{self.__name__} is a remote class: call {self.__name__}.remote().")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_class":
            raise AttributeError(name)
        return getattr(self._class, name)  # its constants and static methods

    def __mro_entries__(self, bases: object) -> NoReturn:
        raise TypeError(f"{self.__name__} is a remote class. Inherit from an undecorated one.")

    def options(self, **actor_options: Any) -> "ActorClass":
        """Returns the same class with some options changed."""
        if _membership.on_ray():
            return self._on_ray.options(**actor_options)  # type: ignore[no-any-return]
        return ActorClass(self._class, {**self._options, **actor_options}, self._export)

    def remote(self, /, *args: Any, **kwargs: Any) -> "ActorHandle[Any]":
        """Starts an actor, and returns its handle without waiting for the constructor."""
        if _membership.on_ray():
            return self._on_ray.remote(*args, **kwargs)  # type: ignore[no-any-return]
        client, options, info = _client.current(), self._options, self._describe()
        target = self._export.id_in(client)
        arguments, dependencies = _calls.pack_arguments(client, args, kwargs)
        call = Call(
            id=arguments.contents.id,
            name=f"{self.__name__}.__init__",
            target=target,
            method=None,
            results=(info.id,),
            dependencies=dependencies,
            needs=_options.needs(self.__name__, options, 0, _context.own_needs()),
        )
        while not client.ask("create", call, arguments.contents, info, blob=arguments.blob):
            if not options.get("get_if_exists"):
                client.kept.pop(call.id, None)
                raise ActorAlreadyExistsError(f"An actor named {options['name']!r} exists already.")
            if existing := _find(info.name):
                client.kept.pop(call.id, None)
                return existing
        return ActorHandle(ObjectRef(info.id, client), info)

    @functools.cached_property
    def _on_ray(self) -> Any:
        from headrace.cluster import _core_api

        return _core_api.remote(self._class, self._options)

    def _describe(self) -> ActorInfo:
        options = self._options
        if options.get("get_if_exists") and "name" not in options:
            raise ValueError("get_if_exists needs a name.")
        functions = dict(inspect.getmembers(self._class, _is_method))
        is_async = any(map(inspect.iscoroutinefunction, functions.values()))
        return ActorInfo(
            id=new_id(),
            class_name=self.__name__,
            methods={"__ray_ready__": 1, **{n: _num_returns(f) for n, f in functions.items()}},
            name=_full_name(options["name"], options.get("namespace"))
            if "name" in options
            else None,
            detached=options.get("lifetime") == "detached",
            max_concurrency=options.get("max_concurrency", _ASYNC_CONCURRENCY if is_async else 1),
            is_async=is_async,
        )


def _is_method(member: object) -> bool:
    # A decorator such as functools.cache makes an object that only says what it wraps.
    wraps = callable(member) and not isinstance(member, type) and hasattr(member, "__wrapped__")
    return wraps or inspect.isfunction(member) or inspect.ismethod(member)


def _num_returns(function: Callable[..., Any]) -> int:
    count: int = getattr(function, "_headrace_options", {}).get("num_returns", 1)
    return _GENERATOR if _calls.streams(function, count) else count


class ActorHandle(Generic[T]):
    """Calls an actor's methods, from any process of the job. The last handle's end is its end."""

    def __init__(self, ref: ObjectRef[None], info: ActorInfo) -> None:
        self._headrace_ref = ref  # prefixed, since the actor's own names are looked up here too
        self._headrace_info = info

    def __getattr__(self, name: str) -> "ActorMethod":
        if name.startswith("_headrace_"):
            raise AttributeError(name)
        info = self._headrace_info
        if name not in info.methods:
            raise AttributeError(f"The actor {info.class_name} has no method {name!r}.")
        return ActorMethod(self, name, {})

    def __reduce__(self) -> tuple[Any, ...]:
        return ActorHandle, (self._headrace_ref, self._headrace_info)

    def __deepcopy__(self, memo: object) -> "ActorHandle[T]":
        return self

    def __repr__(self) -> str:
        return f"Actor({self._headrace_info.class_name}, {self._headrace_ref.hex()})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ActorHandle) and self._headrace_ref == other._headrace_ref

    def __hash__(self) -> int:
        return hash(self._headrace_ref)


class ActorMethod:
    """One method of one actor."""

    def __init__(self, actor: ActorHandle[Any], method: str, options: dict[str, Any]) -> None:
        self._actor = actor
        self._method = method
        self._options = options

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"{self._method} is an actor's method: call {self._method}.remote().")

    def options(self, **method_options: Any) -> "ActorMethod":
        """Returns the same method with some options changed."""
        options = _method_options({**self._options, **method_options})
        return ActorMethod(self._actor, self._method, options)

    def remote(self, /, *args: Any, **kwargs: Any) -> Any:
        """Queues a call, and returns an ObjectRef for each of its `num_returns` results."""
        info = self._actor._headrace_info
        name = self._options.get("name") or f"{info.class_name}.{self._method}"
        declared = info.methods[self._method]
        num_returns = self._options.get("num_returns", declared)
        if declared == _GENERATOR and num_returns < 2:
            raise _calls.streaming_error(name)
        client = _objects.connection_of([self._actor._headrace_ref])
        arguments, dependencies = _calls.pack_arguments(client, args, kwargs)
        results = _calls.new_results(num_returns)
        call = Call(arguments.contents.id, name, info.id, self._method, results, dependencies)
        return _calls.submit(client, call, arguments, num_returns)


def _method_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return _options.checked(options, _options.METHOD, "An actor's method")


@_membership.rays_on_a_cluster
def method(**options: Any) -> Callable[[T], T]:
    """Sets the default options of an actor's method, as in `@method(num_returns=2)`."""
    checked = _method_options(options)

    def decorate(function: T) -> T:
        function._headrace_options = checked  # type: ignore[attr-defined]
        return function

    return decorate


@_membership.rays_on_a_cluster
def kill(actor: ActorHandle[Any], *, no_restart: bool = True) -> None:
    """Ends an actor's process, and returns when it is gone. Its calls raise `ActorDiedError`.

    Actors are never restarted, whatever `no_restart` is.
    """
    if not isinstance(actor, ActorHandle):
        raise TypeError(f"kill() takes an actor's handle, not {type(actor).__name__}.")
    _objects.connection_of([actor._headrace_ref]).ask("kill", actor._headrace_info.id)


@_membership.rays_on_a_cluster
def get_actor(name: str, namespace: str | None = None) -> ActorHandle[Any]:
    """Returns the living actor that was given this `name` option, or raises ValueError."""
    if (actor := _find(_full_name(name, namespace))) is None:
        raise ValueError(f"There is no actor named {name!r}.")
    return actor


def _full_name(name: str, namespace: str | None) -> tuple[str | None, str]:
    return namespace or os.environ.get(_options.NAMESPACE_VARIABLE), name


def _find(name: tuple[str | None, str] | None) -> ActorHandle[Any] | None:
    client = _client.current()
    info = client.ask("find", name)
    return None if info is None else ActorHandle(ObjectRef(info.id, client), info)
