"""Any headrace_run.json is refused by name, or else gives a run that can be shown and stored."""

import json
import pathlib
import sys

import atheris

with atheris.instrument_imports(include=["headrace"]):
    from headrace.train import Result, _files, _record

FIXTURE = pathlib.Path(__file__).parents[1] / "python/fixtures/run_v1" / _record.FILE
VALUES = [None, True, 0, 1, 1.5, 10**400, "", "a", "..", "/a", "\0", "\ud800", "min", [], {}]
VALUES += [["a"], [["a", 1]], [[1, 1]], {"$float": "nan"}, {"$float": []}, {"a": {"b": 1}}]


class InMemory(_files.Folder):
    data = b""

    def read(self, name):
        return self.data

    def write(self, name, data):
        self.data = data


def edited(choices):
    """The fixture with some values replaced or dropped, which mutated bytes seldom amount to."""
    stored = json.loads(FIXTURE.read_text())
    for _ in range(choices.ConsumeIntInRange(1, 3)):
        parent = stored
        while parent:
            key = choices.PickValueInList(
                list(parent if isinstance(parent, dict) else range(len(parent)))
            )
            if isinstance(parent[key], dict | list) and parent[key] and choices.ConsumeBool():
                parent = parent[key]
                continue
            depth = choices.PickValueInList([0, 0, 0, 1, 600])
            value = json.dumps(choices.PickValueInList(VALUES))
            parent[key] = json.loads("[" * depth + value + "]" * depth)
            if choices.ConsumeIntInRange(0, 7) == 7:
                del parent[key]
            break
    return json.dumps(stored).encode()


def one_input(data):
    folder = InMemory.at("/run")
    folder.data = edited(atheris.FuzzedDataProvider(data[1:])) if data[:1] < b"{" else data
    try:
        record = _record.read(folder)
    except ValueError as error:
        assert _record.FILE in str(error)
        return
    assert isinstance(record.finished, bool) and record.score_order in ("min", "max")
    result = Result._of(folder, record, [])
    assert isinstance(result.metrics, dict | None) and repr(result)
    for checkpoint, metrics in result.best_checkpoints:
        assert checkpoint.path.startswith("/run/") and all(isinstance(k, str) for k in metrics)
    for files in (*record.earlier, *record.leftovers, *(e.files for e in record.checkpoints)):
        for name in (files.folder, *files.names):
            assert ".." not in name.split("/") and "\0" not in name and not name.startswith("/")
    _record.write(folder, record)
    assert len(_record.read(folder).checkpoints) == len(record.checkpoints)


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
