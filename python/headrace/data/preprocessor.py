"""The base of transforms that are fitted on one dataset and applied to others."""

import base64
import copy
import enum
import pickle
import warnings
from collections.abc import Callable, Sized
from typing import TYPE_CHECKING, Any, Self

import cloudpickle

from headrace.data import _checks, _preprocessor_batches
from headrace.data._formats._import import is_frame

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from headrace.data.dataset import Dataset

__all__ = ["Preprocessor", "PreprocessorNotFittedException", "SerializablePreprocessorBase"]

# Users store pickles. A change to what the attributes of a class mean needs a new version, and a
# step in `__setstate__` that reads the old one.
_STATE_VERSION = 1
_VERSION_KEY = "_state_version"

_METHODS = {"pandas": "_transform_pandas", "numpy": "_transform_numpy", "arrow": "_transform_arrow"}


class PreprocessorNotFittedException(RuntimeError):
    """A preprocessor was applied before it was fitted."""


class Preprocessor:
    """Learns from a dataset in `fit`, and then transforms datasets and single batches.

    A subclass defines `_fit`, which keeps what it learns in `stats_`, or else sets `_is_fittable`
    to False. It also defines `_transform_pandas`, `_transform_numpy` or `_transform_arrow`.

    >>> class Shift(headrace.data.Preprocessor):
    ...     def _fit(self, ds):
    ...         self.stats_ = {"rows": ds.count()}
    ...         return self
    ...     def _transform_numpy(self, batch):
    ...         return {"id": batch["id"] + self.stats_["rows"]}
    >>> Shift().fit_transform(headrace.data.range(2)).take_all()
    [{'id': 2}, {'id': 3}]
    """

    class FitStatus(enum.StrEnum):
        """Whether a preprocessor may be applied. Only a `Chain` can be partly fitted."""

        NOT_FITTABLE = "NOT_FITTABLE"
        NOT_FITTED = "NOT_FITTED"
        PARTIALLY_FITTED = "PARTIALLY_FITTED"
        FITTED = "FITTED"

    _is_fittable = True
    _fitted = False

    def __init__(self) -> None:
        self.stats_: dict[str, Any] = {}

    def fit_status(self) -> "Preprocessor.FitStatus":
        """Counts it as fitted after `fit`, or once an attribute that ends in "_" has contents."""
        if not self._is_fittable:
            return self.FitStatus.NOT_FITTABLE
        learned = (value for name, value in vars(self).items() if name.endswith("_"))
        if self._fitted or any(map(_has_contents, learned)):
            return self.FitStatus.FITTED
        return self.FitStatus.NOT_FITTED

    def has_stats(self) -> bool:
        """Returns whether `stats_` holds anything."""
        return _has_contents(getattr(self, "stats_", None))

    def fit(self, ds: "Dataset") -> Self:
        """Learns from the dataset, in place of what an earlier fit learned, and returns itself."""
        _check_dataset(self, "fit", ds)
        status = self.fit_status()
        if status is self.FitStatus.NOT_FITTABLE:
            return self
        if status is not self.FitStatus.NOT_FITTED:
            warnings.warn(
                f"This {type(self).__name__} was fitted before: what it learned is overwritten.",
                stacklevel=2,
            )
        self.stats_, self._fitted = {}, False
        self._fit(ds)
        self._fitted = True
        return self

    def fit_transform(
        self,
        ds: "Dataset",
        *,
        transform_num_cpus: float | None = None,
        transform_memory: float | None = None,
        transform_batch_size: int | None = None,
        transform_concurrency: int | None = None,
    ) -> "Dataset":
        """Fits on the dataset now, and returns it transformed, lazily."""
        self.fit(ds)
        return self.transform(
            ds,
            batch_size=transform_batch_size,
            num_cpus=transform_num_cpus,
            memory=transform_memory,
            concurrency=transform_concurrency,
        )

    def transform(
        self,
        ds: "Dataset",
        *,
        batch_size: int | None = None,
        num_cpus: float | None = None,
        memory: float | None = None,
        concurrency: int | None = None,
    ) -> "Dataset":
        """Returns the transformed dataset, lazily. A later `fit` does not change it.

        The options are those of `Dataset.map_batches`.
        """
        _check_dataset(self, "transform", ds)
        self._require_fit("transform")
        return self._transform(
            ds, batch_size=batch_size, num_cpus=num_cpus, memory=memory, concurrency=concurrency
        )

    def transform_batch(self, data: Any) -> Any:
        """Transforms a frame, a pyarrow table or a dict of arrays, in this process.

        It starts no job, so a server may call it for each request.
        """
        self._require_fit("transform_batch")
        return self._transform_batch(data)

    def get_input_columns(self) -> list[str]:
        """Returns the columns that it reads, if it knows them."""
        return list(getattr(self, "columns", getattr(self, "_columns", [])))

    def get_output_columns(self) -> list[str]:
        """Returns the columns that it writes, if it knows them."""
        return list(getattr(self, "output_columns", getattr(self, "_output_columns", [])))

    @classmethod
    def preferred_batch_format(cls) -> str:
        """Chooses "pandas", "numpy" or "arrow" for a class that has several transforms."""
        return "pandas"

    def serialize(self) -> str | bytes:
        """Returns text from which `deserialize` makes an equal preprocessor."""
        return base64.b64encode(cloudpickle.dumps(self)).decode()

    @staticmethod
    def deserialize(serialized: str | bytes) -> "Preprocessor":
        """Reads the result of `serialize`. That is a pickle: read only those that you trust."""
        data = serialized.encode() if isinstance(serialized, str) else bytes(serialized)
        if data.startswith(b"CPKL:"):
            raise ValueError("This preprocessor was serialized by Ray. Fit it again in Headrace.")
        try:
            loaded = pickle.loads(data if data[:1] == pickle.PROTO else base64.b64decode(data))
        except (pickle.UnpicklingError, EOFError, ValueError) as error:
            raise ValueError(f"Cannot deserialize this preprocessor: {error}") from error
        if not isinstance(loaded, Preprocessor):
            raise ValueError(f"This is a serialized {type(loaded).__name__}, not a preprocessor.")
        return loaded

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), _VERSION_KEY: _STATE_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop(_VERSION_KEY, 1)) > _STATE_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in version {version} of the format, and "
                f"this release reads up to version {_STATE_VERSION}. Upgrade Headrace."
            )
        vars(self).update(state)

    def _fit(self, ds: "Dataset") -> "Preprocessor":
        raise NotImplementedError(
            f"{type(self).__name__} must define _fit, or set _is_fittable = False."
        )

    def _transform_pandas(self, df: "pd.DataFrame") -> "pd.DataFrame":
        raise NotImplementedError

    def _transform_numpy(self, np_data: Any) -> Any:
        raise NotImplementedError

    def _transform_arrow(self, table: "pa.Table") -> "pa.Table":
        raise NotImplementedError

    def _get_transform_config(self) -> dict[str, Any]:
        """Returns arguments for `map_batches`."""
        return {}

    def _transform(self, ds: "Dataset", batch_size: int | None, **options: Any) -> "Dataset":
        form = self._determine_transform_to_use()
        return self._map(ds, _METHODS[form], form, batch_size=batch_size, **options)

    def _map(self, ds: "Dataset", method: str, form: str, **options: Any) -> "Dataset":
        given = {name: value for name, value in options.items() if value is not None}
        return ds.map_batches(
            _Stage(type(self).__name__, getattr(copy.copy(self), method)),
            batch_format="pyarrow" if form == "arrow" else form,
            **(self._get_transform_config() | given),
        )

    def _transform_batch(self, data: Any) -> Any:
        form = self._determine_transform_to_use()
        result = getattr(self, _METHODS[form])(_preprocessor_batches.convert(data, form))
        if form == "arrow" and is_frame(data):
            result = _preprocessor_batches.convert(result, "pandas")
            return result.set_axis(data.index) if len(result) == len(data) else result
        return result

    def _forms_beyond(self, base: type) -> list[str]:
        """Returns the formats whose transform this class defines, other than as `base` does."""
        own = type(self)
        return [
            form for form, name in _METHODS.items() if getattr(own, name) != getattr(base, name)
        ]

    def _determine_transform_to_use(self) -> str:
        forms = self._forms_beyond(Preprocessor)
        if not forms:
            raise NotImplementedError(
                f"{type(self).__name__} must define one of {', '.join(_METHODS.values())}."
            )
        preferred = self.preferred_batch_format().replace("pyarrow", "arrow")
        return preferred if preferred in forms else forms[0]

    def _require_fit(self, caller: str) -> None:
        if self.fit_status() in (self.FitStatus.NOT_FITTED, self.FitStatus.PARTIALLY_FITTED):
            raise PreprocessorNotFittedException(
                f"This {type(self).__name__} is not fitted: call fit() before {caller}()."
            )

    @classmethod
    def _derive_and_validate_output_columns(
        cls, columns: list[str], output_columns: list[str] | None
    ) -> list[str]:
        names = _checks.column_names("output_columns", output_columns or columns)
        if len(names) != len(columns):
            raise ValueError(
                f"output_columns must have one name for each of the {len(columns)} columns, "
                f"but has {len(names)}."
            )
        return names


class SerializablePreprocessorBase(Preprocessor):
    """The base of the built-in preprocessors, whose `serialize` returns bytes."""

    def serialize(self) -> bytes:
        """Returns bytes from which `deserialize` makes an equal preprocessor."""
        return bytes(cloudpickle.dumps(self))


class _Stage:
    """A transform, under the name that errors and `stats()` show."""

    def __init__(self, name: str, transform: Callable[[Any], Any]) -> None:
        self.__name__ = name
        self.__wrapped__ = transform

    def __call__(self, batch: Any) -> Any:
        return self.__wrapped__(batch)


def _has_contents(value: Any) -> bool:
    if hasattr(value, "shape"):  # an array has no truth value
        return 0 not in value.shape
    return len(value) > 0 if isinstance(value, Sized) else bool(value)


def _check_dataset(preprocessor: Preprocessor, caller: str, ds: Any) -> None:
    if not hasattr(ds, "map_batches"):
        raise TypeError(
            f"{type(preprocessor).__name__}.{caller}() takes a Dataset, not a {type(ds).__name__}. "
            "Make one with from_pandas(), or apply a fitted preprocessor with transform_batch()."
        )
