"""The commit log of a write with `resume=True`, as it is stored."""

import dataclasses
import json
from typing import Any

from headrace import _storage
from headrace._native import core
from headrace.data._fingerprint import checksum

VERSION = 1

_SAVED_ROWS_KEYS = ("name", "staged", "size")
_FILE_KEYS = (*_SAVED_ROWS_KEYS, "index", "schema")


@dataclasses.dataclass(frozen=True)
class Log:
    write_id: str
    settings: dict[str, Any]
    """The mode, and all else that decides what the files hold. Only keys that both runs have are
    compared, so a later release may add some."""
    progress: core.WriteProgress

    @property
    def is_empty(self) -> bool:
        """Whether nothing is lost if another write takes its place."""
        progress = self.progress
        return progress.phase is core.WritePhase.writing and not progress.widest_schema

    def encode(self, progress: core.WriteProgress) -> str:
        body = {
            "version": VERSION,
            "write_id": self.write_id,
            "settings": self.settings,
            "phase": progress.phase.name,
            "state": json.loads(progress.position),
            "widest_schema": progress.widest_schema,
            "schemas": progress.schemas,
            "files": [_as_dict(file, _FILE_KEYS) for file in progress.files],
            "saved_rows": [_as_dict(file, _SAVED_ROWS_KEYS) for file in progress.saved_rows],
        }
        return json.dumps(body | {"check": checksum(body)})


def position_of(state: dict[str, Any]) -> str:
    return json.dumps(state, sort_keys=True)


def read_log(folder: _storage.Location) -> tuple[Log | None, list[str]]:
    """Returns the folder's current log, and the names of all that it has."""
    files = core.read_logs(folder.spec(), folder.path)
    names = [file.name for file in files]
    newest = files[0].number if files else 0
    for file in files:
        if file.number >= newest - 1 and (log := _decoded(file, folder)):
            return log, names
    if newest > 0:
        raise refusal(folder, f"its log {core.RESUME_FOLDER}/log/{names[0]} is damaged")
    return None, names


def refusal(folder: _storage.Location, reason: str) -> ValueError:
    return ValueError(
        f"Cannot resume the write to {folder.name}: {reason}. To start afresh, remove that folder, "
        f"or to keep its files, only the {core.RESUME_FOLDER} in it."
    )


def _decoded(file: core.LogFile, folder: _storage.Location) -> Log | None:
    """Returns None unless it is whole."""
    try:
        body = json.loads(file.text)
    except ValueError:
        return None
    if not isinstance(body, dict):
        return None
    version = body.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"Cannot resume the write to {folder.name}: its log has format version {version}, and "
            f"this Headrace reads up to {VERSION}. Upgrade Headrace."
        )
    if body.pop("check", None) != checksum(body):
        return None
    progress = core.WriteProgress()
    progress.number = file.number
    progress.phase = core.WritePhase[body["phase"]]
    progress.position = position_of(body["state"])
    progress.widest_schema = body["widest_schema"]
    progress.schemas = body["schemas"]
    progress.files = [core.LoggedFile(**each) for each in body["files"]]
    progress.saved_rows = [core.LoggedFile(**each) for each in body["saved_rows"]]
    return Log(body["write_id"], body["settings"], progress)


def _as_dict(file: core.LoggedFile, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: getattr(file, key) for key in keys}
