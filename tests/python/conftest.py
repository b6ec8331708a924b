import signal

import clusters
import loopback
import pytest

import headrace

loopback.enter()  # before any import starts a thread
clusters.before_any_import_of_ray()

# A shell starts a background job with Ctrl-C ignored, which its children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = ["s3"]


def pytest_addoption(parser):
    parser.addoption("--cluster", action="store_true", help="start each job on two Ray nodes")


@pytest.fixture(scope="session", autouse=True)
def _on_a_cluster(request):
    if not request.config.getoption("--cluster"):
        yield
        return
    init = headrace.init

    def join(num_cpus=None, **arguments):
        return init("auto", **arguments)

    with clusters.for_test(cpus=2), pytest.MonkeyPatch.context() as patch:
        patch.setattr(headrace, "init", join)
        yield
        headrace.shutdown()


@pytest.fixture(scope="module")
def job():
    """A job of two cores and 128 MiB, for all the tests of a file."""
    headrace.shutdown()
    headrace.init(num_cpus=2, object_store_memory=128 << 20)
    yield
    headrace.shutdown()


@pytest.fixture
def context(monkeypatch):
    """Settings that last for one test."""
    fresh = headrace.data.DataContext()
    monkeypatch.setattr("headrace.data.context._current", fresh)
    return fresh
