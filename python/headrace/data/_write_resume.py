"""Decides how a write with `resume=True` goes on from its folder's log."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from headrace import _storage
from headrace._native import core
from headrace.data._file_names import new_write_id
from headrace.data._pass import Pass
from headrace.data._plan import Apply, Plan
from headrace.data._seats import WholeSeat, required
from headrace.data._stats import Record
from headrace.data._write_log import Log, position_of, read_log, refusal

COMMIT_SECONDS = 60.0

MODES = {
    "append": core.SaveMode.APPEND,
    "overwrite": core.SaveMode.OVERWRITE,
    "error": core.SaveMode.CREATE,
}
_LONGEST_SHOWN = 200

Resuming = tuple[core.Resumption, Callable[[core.WriteProgress], str], Callable[[int], str]]


class Resume:
    """One run of the write."""

    def __init__(self, folder: _storage.Location) -> None:
        self._folder = folder
        self._blocks: Pass | None = None
        self.seconds = COMMIT_SECONDS
        self._earlier, self._log_names = read_log(folder)
        if self._earlier and self._earlier.progress.phase is core.WritePhase.publishing:
            # Whatever the pipeline: one that overwrites its own input no longer looks the same.
            self._finish(self._earlier)
            self._earlier, self._log_names = read_log(folder)
        self.write_id = self._earlier.write_id if self._earlier else new_write_id()

    @property
    def is_first(self) -> bool:
        """Whether the mode has yet to be applied."""
        return self._earlier is None or self._earlier.is_empty

    @property
    def file_names(self) -> frozenset[str]:
        """Those that earlier runs have committed."""
        files = self._earlier.progress.files if self._earlier else []
        return frozenset(file.name for file in files)

    def prepare(self, plan: Plan, record: Record, settings: Mapping[str, Any]) -> bool:
        """Returns whether anything is left to do. Raises ValueError for another write's log."""
        self._seat = WholeSeat(plan.ordered(), record)
        settings = json.loads(json.dumps(settings))
        earlier = self._earlier
        change = earlier and self._difference(earlier, settings)
        if earlier is None or (change and earlier.is_empty):
            progress = core.WriteProgress()
            progress.number = earlier.progress.number if earlier else 0
            progress.position = position_of(self._seat.state_dict())
            self._log = Log(self.write_id, dict(settings), progress)
            return True
        if change:
            raise refusal(self._folder, change)
        self._log = earlier
        if earlier.progress.phase is core.WritePhase.done:
            self._finish(earlier)
            return False
        self._seat.load_state_dict(json.loads(earlier.progress.position))
        return True

    @property
    def has_rows(self) -> bool:
        """False if an earlier run saw the end of the stream."""
        return self._log.progress.phase is core.WritePhase.writing

    def start(self, sink: tuple[Apply, core.Bundle] | None) -> Pass:
        """Returns the rows that are in no file yet, or with `sink` the receipts for them."""
        self._seat.sink = sink
        self._blocks = self._seat.start()
        return self._blocks

    def for_engine(self, keeps_files_open: bool) -> Resuming:
        def position_after(rows: int) -> str:
            blocks = self._blocks
            if blocks is None or blocks.stream.ledger is None:
                return self._log.progress.position
            blocks.received = rows
            return position_of(self._seat.state_dict())

        return self._resumption(self._log, keeps_files_open), self._log.encode, position_after

    def _resumption(self, log: Log, keeps_files_open: bool = False) -> core.Resumption:
        return core.Resumption(
            log.progress, self._log_names, new_write_id(), self.seconds, keeps_files_open
        )

    def _finish(self, log: Log) -> None:
        folder = self._folder
        destination = core.Destination(folder.path, log.write_id, MODES[log.settings["mode"]], True)
        core.finish_resumed_write(folder.spec(), destination, self._resumption(log), log.encode)

    def _difference(self, log: Log, settings: Mapping[str, Any]) -> str | None:
        for name, value in settings.items():
            if (was := log.settings.get(name, value)) == value:
                continue
            if len(repr((was, value))) > _LONGEST_SHOWN:
                return f"it had another {name}"
            return f"it had {name}={was!r}, and now has {name}={value!r}"
        saved = json.loads(log.progress.position)["pipeline"]
        return required(self._seat.fingerprint).difference(saved)


def settings_of(
    options: core.ParquetOptions | core.CsvWriting | core.JsonWriting,
) -> dict[str, Any]:
    """Returns a format's options, by the names that users give them."""
    names = {
        "ascii": "force_ascii",
        "decimals": "double_precision",
        "epoch": "date_format",
        "time_unit": "date_unit",
    }
    settings = {}
    for name in dir(options):
        if name.startswith("_") or callable(value := getattr(options, name)):
            continue
        if isinstance(value, dict) and value.keys() <= {""}:  # the same for all columns
            value = value.get("")
        settings[names.get(name, name)] = (
            ("epoch" if value else "iso") if name == "epoch" else value
        )
    return settings
