"""Joining a Ray cluster: whose names a program gets, and Ray's API in each of its processes."""

import json
import os
import subprocess
import sys
import textwrap

import clusters
import psutil
import pytest

RUN = (sys.executable, "-m", "headrace", "run")


@pytest.fixture(scope="module")
def cluster():
    with clusters.for_test() as started:
        yield started


@pytest.fixture
def run(tmp_path):
    """Runs a program, which must end with `status`. Returns its output and errors."""

    def run(source, command=(*RUN, "--cluster"), status=0, **variables):
        (tmp_path / "program.py").write_text(textwrap.dedent(source))
        done = subprocess.run(
            [*command, "program.py"],
            cwd=tmp_path,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    return run


def test_only_rays_libraries_are_mapped_in_every_process(cluster, run, tmp_path):
    (tmp_path / "hooks.py").write_text("import os\ndef submitted(): os.environ['HOOKS'] = 'first'")
    source = """
        import concurrent.futures, importlib.util, multiprocessing, os, sys
        import ray

        def names():
            from ray.air.config import ScalingConfig
            modules = ray.data.__name__, ray.train.__name__, ScalingConfig.__module__
            return ray.__name__, [name.partition(".")[0] for name in modules]

        def hook():
            os.environ["HOOKS"] += f", then with {ray.data.__name__}"

        def udf_without_ray(batch):
            return {"loaded": ["ray" in sys.modules], "variable": [os.environ["GIVEN"]]}

        if __name__ == "__main__":
            ray.init(runtime_env={"worker_process_setup_hook": hook, "env_vars": {"GIVEN": "1"}})
            expected = "ray", ["headrace"] * 3
            task = ray.remote(lambda: (names(), os.environ["HOOKS"], os.environ["SUBMITTED"]))
            assert ray.get(task.remote()) == (expected, "first, then with headrace.data", "2")
            spawn = multiprocessing.get_context("spawn")
            with concurrent.futures.ProcessPoolExecutor(1, spawn) as pool:
                assert pool.submit(names).result() == names() == expected
            assert importlib.util.find_spec("ray.data.nonesuch") is None
            rows = ray.data.range(1).map_batches(udf_without_ray).take_all()
            assert rows == [{"loaded": False, "variable": "1"}], rows
    """
    # This variable is how `ray job submit` hands its settings to the driver.
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    variables = {"SUBMITTED": "2", "PYTHONPATH": path}
    settings = {"worker_process_setup_hook": "hooks.submitted", "env_vars": variables}
    run(source, RAY_JOB_CONFIG_JSON_ENV_VAR=json.dumps({"runtime_env": settings}))


def test_udf_uses_references_actors_and_tasks_of_a_job_that_ray_began_by_itself(cluster, run):
    run("""
        import gc, time
        import ray

        @ray.remote
        class Counter:
            count = 0
            def add(self):
                self.count += 1
                return self.count

        library = ray.remote(lambda: ray.data.__name__)

        def udf(batch, ref, handle):
            calls = [handle.add.remote(), ray.get_actor("named").add.remote(), library.remote()]
            values = ray.get([ref, *calls, Counter.remote().add.remote()])
            return {"values": [repr(values)]}

        named = Counter.options(name="named").remote()
        arguments = {"ref": ray.put("kept"), "handle": Counter.options(name="brief").remote()}
        rows = ray.data.range(1).map_batches(udf, fn_kwargs=arguments).take_all()
        assert rows == [{"values": "['kept', 1, 1, 'headrace.data', 1]"}], rows
        del arguments
        while "brief" in ray.util.list_named_actors():  # the UDF's pickle has not pinned it
            gc.collect()
            time.sleep(0.02)

        refs = ray.data.range(4).to_arrow_refs()
        refs += next(ray.data.range(1).iter_internal_ref_bundles()).block_refs
        assert all(type(ref) is ray.ObjectRef for ref in refs)
        assert ray.data.from_arrow_refs(refs).count() == 5
    """)


def test_headraces_own_names_follow_the_job_between_a_cluster_and_this_machine(cluster, run):
    source = """
        import os, sys
        import pytest
        import headrace
        from headrace import get, remote
        from headrace.exceptions import RayTaskError
        from headrace.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        @remote
        class Early:
            @headrace.method(num_returns=2)
            def where(self):
                return headrace.get_runtime_context().get_node_id(), headrace.data.range(3).count()

            def fail(self):
                raise KeyError("mine")

        def use(node):
            pinned = Early.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, False))
            actor = pinned.remote()
            assert get(list(actor.where.remote())) == [node, 3]
            with pytest.raises(RayTaskError) as failure:
                get(actor.fail.remote())
            assert isinstance(failure.value, KeyError)
            assert isinstance(headrace.put(1), headrace.ObjectRef)
            return failure.value

        with headrace.init():
            use(headrace.nodes()[0]["NodeID"])
        assert "ray" not in sys.modules

        with pytest.raises(ValueError, match="num_cpus"):
            headrace.init(os.environ["RAY_ADDRESS"], num_cpus=1)
        with pytest.raises(ValueError, match="cannot use Ray Client"):
            headrace.init("ray://127.0.0.1:10001")
        headrace.init("auto", object_store_memory=48 << 20, namespace="mine")
        import ray
        assert headrace.ObjectRef is ray.ObjectRef and headrace.cluster_resources()["CPU"] == 6
        assert isinstance(use(os.environ["OTHER_NODE"]), ray.exceptions.RayTaskError)
        assert "budget of 48.0 MiB" in headrace._private.internal_api.memory_summary()
        with pytest.raises(RuntimeError, match="already running"):
            headrace.init("auto")
        ray.shutdown()
        assert not headrace.is_initialized() and "HEADRACE_CLUSTER" not in os.environ

        with headrace.init():
            use(headrace.nodes()[0]["NodeID"])
        assert not ray.is_initialized()
    """
    run(source, [sys.executable], OTHER_NODE=cluster.node_ids[1])


def test_job_can_begin_on_a_connection_that_the_program_made(cluster, run):
    source = """
        import concurrent.futures, multiprocessing, operator
        import headrace, ray

        ray.init()
        headrace.init("auto")

        @ray.remote
        def count(shard):
            spawn = multiprocessing.get_context("spawn")  # as under a DataLoader
            with concurrent.futures.ProcessPoolExecutor(1, spawn) as child:
                schema = child.submit(operator.methodcaller("schema"), shard).result()
            return len(list(shard.iter_rows())), schema.names, len(headrace.nodes())

        shards = headrace.data.range(10).streaming_split(2, equal=True)
        assert ray.get([count.remote(shard) for shard in shards]) == [(5, ["id"], 2)] * 2
        headrace.shutdown()
        assert ray.is_initialized() and not headrace.is_initialized()
    """
    run(source, [sys.executable])


def test_launcher_drops_what_ray_refuses_and_leaves_nothing(run, tmp_path):
    clusters.for_test()
    source = """
        import os, sys, psutil, ray
        ray.init(num_cpus=99, object_store_memory=32 << 20)
        assert ray.cluster_resources()["CPU"] == 1 and ray.data.range(5).count() == 5
        started = psutil.Process().parent().children(recursive=True)
        open("started", "w").write(" ".join(str(process.pid) for process in started))
        open("home", "w").write(os.environ["HOME"])
        sys.exit(7)
    """
    run(source, [sys.executable, clusters.__file__, "--nodes", "1", "--cpus", "1"], status=7)
    started = list(map(int, (tmp_path / "started").read_text().split()))
    assert len(started) > 3 and not any(map(psutil.pid_exists, started))
    assert not os.path.exists((tmp_path / "home").read_text())


def test_address_without_the_cluster_option_says_to_give_it(run):
    output = run("import ray; ray.init(address='auto')", RUN, status=1)
    assert "Start it with `headrace run --cluster`" in output


def test_missing_ray_says_how_to_install_it(run):
    source = "import sys, headrace; sys.modules['ray'] = None; headrace.init('auto')"
    assert "pip install headrace[ray]" in run(source, [sys.executable], status=1)


def test_a_report_and_a_trace_have_every_node(cluster, run, tmp_path):
    source = """
        import time, ray
        from headrace.data import _progress

        def slow(batch):
            time.sleep(0.1)
            return batch

        _progress.QUIET_SECONDS, _progress._LOG_SECONDS = 0.1, 0.4
        rows = ray.data.range(6400, override_num_blocks=128).map_batches(slow)
        (shard,) = rows.streaming_split(1)
        assert sum(1 for _ in shard.iter_rows()) == 6400
        assert rows.stats().to_dict()["verdict"]["subject"] == "MapBatches(slow)", rows.stats()
    """
    output = run(source, (*RUN, "--cluster", "--trace", "trace.json", "--report", "report.html"))
    events = json.loads((tmp_path / "trace.json").read_text())
    assert len({event["pid"] for event in events if event.get("cat") == "task"}) == 2
    assert "The bottleneck is MapBatches(slow)" in (tmp_path / "report.html").read_text()
    assert " rows/s]" in output
