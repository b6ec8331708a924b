"""The manual's examples print what they say, its links lead somewhere, and its lists are whole."""

import ast
import dataclasses
import importlib
import importlib.util
import inspect
import pathlib
import pkgutil
import re

import pytest
import reference

import headrace

ROOT = pathlib.Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
HAS_TORCH = importlib.util.find_spec("torch") is not None

# A page's examples share a folder and a job. Only on these do they share their names too.
ONE_PROGRAM = {"guide.md"}
# What a page's fragments take for granted.
PRELUDES = {
    "architecture.md": """
from headrace.data import range, read_parquet
folder, f = "rows", lambda batch: batch
range(10).write_parquet(folder)
""",
}


def examples_in(page):
    """Each is padded, so that a traceback has the page's own line numbers."""
    text = page.read_text()
    found = re.finditer(r"^```python\n(.*?)^```", text, re.M | re.S)
    return ["\n" * text.count("\n", 0, each.start(1)) + each[1] for each in found]


def promised_output(code):
    """Returns the comment after each `print`, on its last line or alone on the next."""
    lines = [*code.encode().splitlines(), b""]
    calls = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)]
    prints = [call for call in calls if ast.unparse(call.func) == "print"]
    output = []
    for line, column in sorted((call.end_lineno, call.end_col_offset) for call in prints):
        after = (lines[line - 1][column:] or lines[line]).decode().strip()
        assert after.startswith("# "), f"The print on line {line} does not say what it gives."
        output.append(after.removeprefix("# "))
    return output


@pytest.fixture
def fresh_start(tmp_path, monkeypatch, context):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    headrace.shutdown()
    yield
    headrace.shutdown()


@pytest.mark.parametrize("page", list(filter(examples_in, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_print_what_their_comments_say(page, fresh_start, capsys):
    examples = examples_in(page)
    if not HAS_TORCH and any("import torch" in code for code in examples):
        pytest.skip("needs torch")
    names = {}
    for code in examples:
        if not names or page.name not in ONE_PROGRAM:
            names = {"__name__": "__main__"}
            exec(PRELUDES.get(page.name, ""), names)
        exec(compile(code, page, "exec"), names)
        assert capsys.readouterr().out.splitlines() == promised_output(code)


def test_the_reference_is_what_its_script_writes():
    modules = [path for path in reference.MODULES.split() if HAS_TORCH or "torch" not in path]
    page = reference.PAGE.read_text()
    if not HAS_TORCH:
        page = re.sub(r"## `headrace.train.torch`.*?\n(?=## )", "", page, flags=re.S)
    assert page == reference.render(modules), "Run tests/python/reference.py."


def test_the_reference_has_every_exported_name():
    listed = set(re.findall(r"`(\w+)", reference.PAGE.read_text()))
    for found in pkgutil.walk_packages(headrace.__path__, "headrace."):
        if "._" not in found.name and (HAS_TORCH or "torch" not in found.name):
            module = importlib.import_module(found.name)
            if "__all__" in vars(module):
                assert not reference.public_names(module).keys() - listed, found.name


def test_configuration_has_every_setting():
    fields = [field.name for field in dataclasses.fields(headrace.data.DataContext)]
    settings = {*fields, *inspect.signature(headrace.init).parameters} - {"_configs", "kwargs"}
    assert not settings - set(re.findall(r"`(\w+)", (ROOT / "docs/configuration.md").read_text()))


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors_in(target), (page.name, path, anchor)


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text().partition("## Manual")[2]
    assert not [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in table]
