"""`headrace run` is `python`, with `ray` mapped onto Headrace."""

import os
import pathlib
import subprocess
import sys
import textwrap
import tomllib

import pytest

HEADRACE = [sys.executable, "-m", "headrace"]


@pytest.fixture
def run(tmp_path):
    """Runs a command in a folder that has the program, and an installed Ray that must stay out."""
    (tmp_path / "site/ray").mkdir(parents=True)
    (tmp_path / "site/ray/__init__.py").write_text("raise SystemExit('the real Ray was imported')")
    (tmp_path / "app").mkdir()
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))

    def run(source, command=(*HEADRACE, "run"), words=("app/program.py",)):
        (tmp_path / "app/program.py").write_text(textwrap.dedent(source))
        (tmp_path / "app/__main__.py").write_text(textwrap.dedent(source))
        done = subprocess.run(
            [*command, *words],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": path},
            capture_output=True,
            text=True,
        )
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.mark.parametrize(
    "words",
    [["app/program.py", "--version", "-m", "--", "x"], ["-m", "app.program", "-h"], ["app"]],
)
def test_program_sees_what_python_shows_it(run, words):
    source = """
        import atexit, sys
        print(sys.argv, sys.path[0], __name__, __file__, __package__, sorted(globals()))
        atexit.register(lambda: print(vars(sys.modules["__main__"]) is globals()))
    """
    assert run(source, words=words) == run(source, [sys.executable], words)


@pytest.mark.parametrize(
    "source",
    [
        "raise SystemExit(5)",
        "raise SystemExit('message')",
        "def f():\n    1 / 0\nf()",
        "x = (",
        "raise KeyboardInterrupt",
        "import sys; sys.excepthook = lambda *a: print(a[2].tb_frame.f_code.co_name); 1 / 0",
    ],
)
def test_program_ends_as_under_python(run, source):
    assert run(source) == run(source, [sys.executable])


@pytest.mark.parametrize("words", [["absent.py"], [], ["--nodes", "app/program.py"], ["--cluster"]])
def test_bad_command_line_is_status_2(run, words):
    status, _, errors = run("", words=words)
    assert status == 2
    assert "headrace: " in errors and "Traceback" not in errors


def test_version_is_the_projects(run):
    project = tomllib.loads((pathlib.Path(__file__).parents[2] / "pyproject.toml").read_text())
    assert run("", HEADRACE, ["--version"]) == (
        0,
        f"headrace {project['project']['version']}\n",
        "",
    )


def test_ray_modules_are_headraces_own(run):
    source = """
        import ray.train.data_parallel_trainer, ray._private.internal_api, headrace
        from ray.actor import ActorHandle
        from ray.air.config import ScalingConfig
        assert ray is headrace and ray.train.__name__ == "headrace.train"
        assert ScalingConfig is headrace.train.ScalingConfig
        assert ray.train.data_parallel_trainer is headrace.train.data_parallel_trainer
    """
    assert run(source) == (0, "", "")


def test_types_for_annotations_and_errors_are_where_ray_has_them(run):
    source = """
        import ray
        from ray.air.data_batch_type import DataBatchType
        from ray.air.result import Result
        from ray.data.dataset import Dataset, MaterializedDataset, Schema
        from ray.data.exceptions import RayDataUserCodeException, SystemException
        from ray.data.iterator import DataIterator
        from ray.exceptions import OutOfMemoryError, RayError, UserCodeException
        from ray.remote_function import RemoteFunction
        from ray.train import ControllerError
        from ray.train.base_trainer import TrainingFailedError
        from ray.train.context import TrainContext
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
        from ray.types import ObjectRef

        def annotated(
            a: ObjectRef[int] | None,
            b: ray.actor.ActorHandle[dict] | None,
            c: DataBatchType | None,
            d: ray.runtime_context.RuntimeContext,
        ): ...

        assert ObjectRef is ray.ObjectRef and Result is ray.train.Result
        assert isinstance(ray.remote(annotated), RemoteFunction)
        assert issubclass(ControllerError, TrainingFailedError)
        assert issubclass(RayDataUserCodeException, UserCodeException)
        assert issubclass(OutOfMemoryError, RayError) and not ray.is_initialized()
    """
    assert run(source) == (0, "", "")


def test_workers_and_multiprocessing_children_have_the_mapping(run):
    source = """
        import multiprocessing

        def name():
            import ray.exceptions
            print(ray.exceptions.__name__)

        if __name__ == "__main__":
            import ray
            ray.get(ray.remote(name).remote())
            for method in ("spawn", "forkserver"):
                child = multiprocessing.get_context(method).Process(target=name)
                child.start()
                child.join()
    """
    assert run(source) == (0, "headrace.exceptions\n" * 3, "")


def test_name_that_we_lack_says_so(run):
    source = """
        import importlib.util, ray
        assert not hasattr(ray, "serve") and importlib.util.find_spec("ray.serve") is None
        for statement in [
            "import ray.tune.search", "from ray import tune", "ray.timeline",
            "from ray.util import nothing", "from ray.exceptions import Nothing",
        ]:
            try:
                exec(statement)
            except (ImportError, AttributeError) as error:
                print(type(error).__name__, str(error).partition(":")[0])
    """
    assert run(source)[1].splitlines() == [
        "ModuleNotFoundError Headrace lacks ray.tune",
        "ImportError Headrace lacks ray.tune",
        "AttributeError Headrace lacks ray.timeline",
        "ImportError Headrace lacks ray.util.nothing",
        "ImportError Headrace lacks ray.exceptions.Nothing",
    ]


def test_importing_headrace_maps_nothing(run):
    status, _, errors = run("import headrace.train, ray", [sys.executable])
    assert (status, errors) == (1, "the real Ray was imported\n")
