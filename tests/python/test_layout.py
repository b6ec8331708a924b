"""The code depends only on what the "Layout" table of docs/architecture.md allows."""

import ast
import importlib.util
import pathlib
import re

import pytest

ROOT = pathlib.Path(__file__).parents[2]
PACKAGE = "python/headrace"


def read_table():
    """Returns the names under "Uses", by folder."""
    section = (ROOT / "docs/architecture.md").read_text().split("\n## Layout\n")[1]
    rows = re.findall(r"^\| `(.+?)` \|.*\|(.*)\|$", section.split("\n## ")[0], re.MULTILINE)
    return {folder: set(re.findall(r"`(.+?)`", uses)) for folder, uses in rows}


USES = read_table()
PYTHON_FOLDERS = [folder for folder in USES if folder.startswith(PACKAGE)]
CPP_FOLDERS = [folder for folder in USES if folder not in PYTHON_FOLDERS]


def files_in(folder, *patterns):
    files = [file for pattern in patterns for file in (ROOT / folder).rglob(pattern)]
    return sorted(file.relative_to(ROOT) for file in files)


def folders_in(parent, *patterns):
    """Those that hold such files, since a checkout may keep others with only caches in them."""
    places = (file.relative_to(parent).parts for file in files_in(parent, *patterns))
    return {parts[0] for parts in places if len(parts) > 1}


def includes_in(folder):
    """Yields each file with each header that it names."""
    for file in files_in(folder, "*.h", "*.cc"):
        text = (ROOT / file).read_text()
        for header in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.MULTILINE):
            yield file, header


def home_of(file, header):
    """Returns the folder of the table that the compiler finds a header in, if any."""
    for start in (file.parent, "src"):
        if (found := (ROOT / start / header).resolve()).is_file():
            parts = found.relative_to(ROOT.resolve()).parts
            return {"src": "/".join(parts[:2]), "bindings": "bindings"}.get(parts[0])
    return None


def reach_of(folder):
    return {folder}.union(*(reach_of(f"src/{name}") for name in USES[folder]))


def run_on_import(node):
    """Like `ast.walk`, but leaves out functions, and what only a type checker sees."""
    yield node
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return
    is_for_types = isinstance(node, ast.If) and re.fullmatch(
        r"(\w+\.)?TYPE_CHECKING", ast.unparse(node.test)
    )
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from run_on_import(child)


def imports_in(folder, walk):
    """Yields each file with the full name of each thing that it imports."""
    for file in files_in(folder, "*.py"):
        package = ".".join(file.parts[1:-1])
        for node in walk(ast.parse((ROOT / file).read_text())):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), package
                )
                yield from ((file, f"{module}.{alias.name}") for alias in node.names)


def test_table_lists_every_folder():
    sources = {f"src/{name}" for name in folders_in("src", "*.h", "*.cc")}
    packages = {f"{PACKAGE}/{name}" for name in folders_in(PACKAGE, "*.py")}
    assert set(USES) == {"bindings", *sources, *packages}


@pytest.mark.parametrize("folder", CPP_FOLDERS)
def test_folder_includes_only_what_it_may_reach(folder):
    allowed = {None, *reach_of(folder)}
    strays = [pair for pair in includes_in(folder) if home_of(*pair) not in allowed]
    assert strays == []


def test_cmake_links_what_each_folder_uses():
    lines = re.findall(
        r"^headrace_folder\((\w+)(.*?)\)", (ROOT / "CMakeLists.txt").read_text(), re.M | re.S
    )
    links = {f"src/{name}": libraries for name, libraries in lines}
    links["bindings"] = re.search(
        r"target_link_libraries\((.*?)\)", (ROOT / "bindings/CMakeLists.txt").read_text(), re.S
    )[1]
    # headrace_base is no folder: it has the compiler's options.
    linked = {
        folder: set(re.findall(r"headrace_(\w+)", libraries)) - {"base"}
        for folder, libraries in links.items()
    }
    assert linked == {folder: USES[folder] for folder in CPP_FOLDERS}


@pytest.mark.parametrize("folder", ["src", "include"])
def test_engine_does_not_know_python(folder):
    pythons = re.compile(r"python|nanobind|pybind|numpy/", re.IGNORECASE)
    assert [(file, header) for file, header in includes_in(folder) if pythons.search(header)] == []


def test_public_headers_include_no_private_ones():
    assert [pair for pair in includes_in("include") if home_of(*pair)] == []


@pytest.mark.parametrize("folder", PYTHON_FOLDERS)
def test_package_imports_just_what_it_uses(folder):
    names = (name.split(".") for _, name in imports_in(folder, run_on_import))
    ours = {parts[1] for parts in names if parts[0] == "headrace" and len(parts) > 1}
    others = {name for name in ours if f"{PACKAGE}/{name}" in set(USES) - {folder}}
    assert others == USES[folder]


def test_only_the_cluster_package_imports_ray():
    importers = {
        file.parts[2] for file, name in imports_in(PACKAGE, ast.walk) if name.split(".")[0] == "ray"
    }
    assert importers == {"cluster"}
