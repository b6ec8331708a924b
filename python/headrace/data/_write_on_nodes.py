"""Has the workers of a cluster make a write's files, which the caller then names and commits."""

import copyreg
import dataclasses
from collections.abc import Callable
from typing import Any

from headrace import _storage
from headrace._native import core
from headrace.data import _delegates
from headrace.data._compute import Workers
from headrace.data._plan import Apply
from headrace.runtime import _job


@dataclasses.dataclass(frozen=True)
class FileDelegate:
    folder: _storage.Location
    prefix: str
    """Starts the paths of its hidden files."""
    format_for: Callable[[core.Session], core.FileFormat]
    cut: core.CutOptions
    schema: bytes | None
    workers: Workers

    def sink(self, function: str, seconds: float | None) -> tuple[Apply, core.Bundle]:
        """With `seconds`, rows wait no longer than that for a file to fill."""
        name = function.title().replace("_", "")
        return _delegates.writing_step(name, self._write, self.workers), self._bundle(seconds)

    def _bundle(self, seconds: float | None) -> core.Bundle:
        """The rows of one file, or those that are divided among partitions together."""
        rows, nbytes = self.cut.min_file_rows, self.cut.min_file_bytes
        if not self.cut.partition_columns:
            return core.Bundle(rows, nbytes, self.cut.max_file_rows or 0, seconds)
        if rows or nbytes:
            nbytes = max(nbytes, core.CutOptions().min_file_bytes)
        return core.Bundle(rows, nbytes, 0, seconds)

    def _write(self, rows: Any) -> bytes:
        session = _job.current().session
        receipt = core.write_bundle(
            core.Batch.from_arrow(rows),
            session,
            self.folder.spec(),
            self.format_for(session),
            self.folder.path,
            self.cut,
            self.schema,
            max(int(self.workers.cpus), 1),
            self.prefix,
            _delegates.new_attempt(),
        )
        if receipt is None:
            raise _delegates.out_of_sight(self.folder.name)
        return receipt


def _reduce(options: object) -> tuple[Any, ...]:
    fields = (name for name, field in vars(type(options)).items() if isinstance(field, property))
    return type(options), (), (None, {name: getattr(options, name) for name in fields})


for _kind in (core.CutOptions, core.ParquetOptions, core.CsvWriting, core.JsonWriting):
    copyreg.pickle(_kind, _reduce)
