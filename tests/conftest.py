import os
from pathlib import Path

import pytest
from hypothesis import settings

from harness.plugin.discovery import live_plugins
from tests.helpers import Cli, write_classes, write_textures

pytest.register_assert_rewrite("tests.networks")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["KERAS_BACKEND"] = "torch"
for variable in ("HARNESS_DATA", "HARNESS_WEIGHTS"):
    if os.environ.get(variable):
        os.environ[variable] = str(Path(os.environ[variable]).resolve())
GIVEN = {name: os.environ.get(name) for name in ("HARNESS_DATA", "HARNESS_WEIGHTS")}


def pytest_addoption(parser):
    parser.addoption(
        "--smallest", action="store_true", help="run the benchmarks at their least size"
    )


def pytest_ignore_collect(collection_path, config):
    """At full size, the benchmarks run only when they are named."""
    return (collection_path.name == "benchmarks" and not config.getoption("--smallest")) or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture, or the cache of the real images, go to one process."""
    for item in items:
        group = "benchmarks" if item.path.parent.name == "benchmarks" else item.path.stem
        shared = (name for name in ("demo_run", "real_data") if name in item.fixturenames)
        item.add_marker(pytest.mark.xdist_group(next(shared, group)))


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["HARNESS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    if not GIVEN["HARNESS_DATA"]:
        pytest.skip("needs real images: set HARNESS_DATA")
    return Path(GIVEN["HARNESS_DATA"])


@pytest.fixture(scope="session")
def real_weights():
    if not GIVEN["HARNESS_WEIGHTS"]:
        pytest.skip("needs pretrained weights: set HARNESS_WEIGHTS")
    return Path(GIVEN["HARNESS_WEIGHTS"])


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """The command, in an empty folder that is also this process's own."""
    monkeypatch.chdir(tmp_path)
    yield Cli(tmp_path)
    live_plugins.clear()


@pytest.fixture(scope="session")
def patches(tmp_path_factory):
    """A folder of three classes, each a bright patch in a place of its own."""
    return write_classes(tmp_path_factory.mktemp("data") / "patches", per_class=40)


@pytest.fixture(scope="session")
def textures(tmp_path_factory):
    """A folder of three classes for networks that pool, and so barely see where a patch is."""
    return write_textures(tmp_path_factory.mktemp("data") / "textures", per_class=60)


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    """All methods on the demo set: the command, its folder and what it printed."""
    cli = Cli(tmp_path_factory.mktemp("demo"))
    cli.printed = cli("run --method all --dataset demo --budget smoke")
    return cli
