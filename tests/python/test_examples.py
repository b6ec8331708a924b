"""Runs the examples in docstrings."""

import doctest
import importlib.util
import pkgutil

import pytest

import headrace

NO_TORCH = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
NO_DATASETS = pytest.mark.skipif(not importlib.util.find_spec("datasets"), reason="needs datasets")


def docstring_examples():
    for found in pkgutil.walk_packages(headrace.__path__, "headrace."):
        if not found.name.endswith(("__main__", "._core")):
            if NO_TORCH.args[0] and "torch" in found.name:
                yield pytest.param(None, id=found.name, marks=NO_TORCH)
                continue
            for test in doctest.DocTestFinder().find(importlib.import_module(found.name)):
                if test.examples:
                    marks = [NO_TORCH] * ("torch" in test.name)
                    marks += [NO_DATASETS] * ("huggingface" in test.name)
                    yield pytest.param(test, id=test.name, marks=marks)


@pytest.fixture(autouse=True)
def fresh_folder_and_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    headrace.shutdown()
    yield
    headrace.shutdown()


@pytest.mark.parametrize("example", list(docstring_examples()))
def test_docstring_example(example):
    example.globs["headrace"] = headrace
    report = []
    assert doctest.DocTestRunner().run(example, out=report.append).failed == 0, "".join(report)
