"""Whatever shapes a plugin's model retrains it, and a saved model never changes its answers."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

import harness
from harness.execution.progress import Progress
from harness.storage.code import code_digest
from tests.helpers import ROOT, noise, write_image


class News(Progress):
    text = ""

    def say(self, message):
        self.text += message


@pytest.fixture
def trains(cli, patches, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(cli.folder / "cache"))

    def trains(**options):
        news = News()
        outcome = harness.run(
            "mine", patches, budget="smoke", published=True, progress=news, **options
        )
        assert not outcome.failed
        return "validation loss" in news.text

    return trains


def test_only_code_counts_in_a_digest():
    plain = code_digest(b"def f(x):\n    return x + 1\n")
    assert code_digest(b'"""Doc"""\n# Why\ndef f( x ):\n  "Doc"\n  return (x+1)  # One\n') == plain
    others = [b"x + 1.0", b"x + True", b"x - 1", b"x + '1'", b"x + None", b"1 + x"]
    assert len({plain, *(code_digest(b"def f(x): return " + each) for each in others)}) == 7
    assert (
        plain == "0ee7a9083ca8f7beb57c65645da63f7c"
    )  # Saved models hold such digests, so the rule is part of their format.


@pytest.mark.parametrize(
    ("line", "helpers"),
    [
        (
            "from _util import K",
            {"methods/_util.py": "from _deep import K", "methods/_deep.py": None},
        ),
        ("from _util import K", {"_util.py": "from lib.deep import K", "lib/deep.py": None}),
        (
            "from ._util import K",
            {"methods/_util.py": "from ._deep import K", "methods/_deep.py": None},
        ),
        ("from methods._util import K", {"methods/_util.py": None}),
        ("from pack import K", {"pack/__init__.py": "from . import a; K = a.K", "pack/a.py": None}),
        ("__import__('_by' + '_name')", {"methods/_by_name.py": None}),
        ("import sys; sys.path.append('far'); import away", {"far/away.py": None}),
    ],
)
def test_a_helper_at_any_depth_is_imported_and_its_code_retrains(cli, trains, line, helpers):
    for name, text in helpers.items():
        deepest = cli.write(name, text or "K = 1")
    plugin = cli.plugin("mine", in_fit=line)
    assert trains()
    deepest.write_text("# A comment\nK = 1")
    plugin.write_text(f"{plugin.read_text()}\n# A comment")
    assert not trains()
    deepest.write_text("K = 22")
    assert trains()


def test_a_library_that_a_helper_needs_retrains_when_it_is_installed_again(cli, patches):
    cli.plugin("mine", in_fit="import _util")
    cli.write("methods/_util.py", "import outer")
    for name, needs in (("outer", "Requires-Dist: inner>=1\n"), ("inner", "")):
        cli.write(f"site/{name}.py", "")
        cli.write(f"site/{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n{needs}")
        cli.write(f"site/{name}-1.dist-info/RECORD", f"{name}.py,sha256=a,0")
    line, trained = f"run --method mine --dataset {patches} --budget smoke", []
    for checksum in "aab":
        cli.write("site/inner-1.dist-info/RECORD", f"inner.py,sha256={checksum},0")
        trained.append("validation loss" in cli(line, env={"PYTHONPATH": "site"}).stderr)
    assert trained == [True, False, True]


def write_h5(path, value):
    import h5py

    with h5py.File(path, "w") as file:
        file["k"] = value


def write_script(path, value):
    import torch

    if not hasattr(torch.jit, "load"):
        pytest.skip("this version of torch has no TorchScript")
    torch.jit.save(torch.jit.trace(torch.nn.Linear(1, value), torch.zeros(1)), path)


def write_program(path, value):
    import torch

    with path.open("wb") as file:
        torch.export.save(torch.export.export(torch.nn.Linear(1, value), (torch.zeros(1),)), file)


def write_text(path, value):
    path.write_text(str(value))


def write_png(path, value):
    write_image(path, noise(value))


READERS = {
    "open": ("open('start').read()", write_text),
    "at import": ("", write_text),
    "safetensors": (
        "from safetensors.numpy import load_file; load_file('start')",
        lambda path, value: save_file({"k": np.array([value])}, path),
    ),
    "OpenCV": ("from cv2 import imread; assert imread('start') is not None", write_png),
    "h5py": ("import h5py; assert isinstance(h5py.File('start'), h5py.File)", write_h5),
    "torch.export": ("import torch; torch.export.load('start')", write_program),
    "TorchScript": ("import torch; torch.jit.load('start')", write_script),
    "torchvision": ("import torchvision; torchvision.io.decode_image('start')", write_png),
    "a listing": ("os.listdir('start')", lambda path, value: write_image(path / f"{value}.png")),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("reader", READERS)
def test_a_file_that_the_plugin_opens_retrains_it_when_changed(cli, trains, reader):
    line, write = READERS[reader]
    declared = "" if line else ", baseline=not open(os.path.dirname(__file__) + '/../start').read()"
    cli.plugin("mine", in_fit=line, declared=declared)
    write(cli.folder / "start", 1)
    assert trains()
    assert not trains()
    write(cli.folder / "start", 2)
    assert trains()


def test_projects_that_share_a_cache_each_get_the_model_of_their_own_file(
    cli, patches, monkeypatch
):
    line = "model.weights[:, int(open('start').read())] += 9 + job.settings['rate']; return model"
    source, image = (
        cli.plugin("mine", in_fit=line).read_text(),
        write_image(cli.folder / "white.png", noise(0) + 105),
    )
    for project in "01":
        cli.write(f"{project}/methods/mine.py", source), cli.write(f"{project}/start", project)
        monkeypatch.chdir(cli.folder / project)
        harness.run("mine", patches, budget="smoke")
    for project, name in zip("01", ("COVID-19", "normal"), strict=True):
        monkeypatch.chdir(cli.folder / project)
        assert harness.predict("mine", [image])[0]["predicted"] == name


def test_a_plugins_own_scratch_files_retrain_nothing(cli, trains):
    scratch = "np.save('best.npy', job.rng.random(3) + time.time()); np.load('best.npy')"
    cli.plugin("mine", in_fit=f"{scratch}; print(file=open('fits.log', 'a'))")
    assert trains()
    assert trains(seed=1)
    assert not trains()


def test_the_built_in_methods_open_nothing_that_would_tie_them_to_a_folder(demo_run):
    rows = harness.api.leaderboard.read_results(demo_run.folder).rows()
    assert {row.label: row.result.plugin.opened_files for row in rows} == {
        row.label: {} for row in rows
    }
    assert all(row.result.plugin.is_released for row in rows)


ENHANCED = """
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from harness.heads import Estimator
from harness.plugin import Input, Method
from _util import centred

FLIP = open("flip.txt").read() == "yes"

class Head(Estimator):
    def build(self, setup):
        return make_pipeline(FunctionTransformer(centred), LogisticRegression())

small = Input(16, min_size=16, enhance=lambda image: image[::-1] if FLIP else image)
method = Method(small, Head())
"""


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("methods/mine.py", "else image", "else 255 - image"),
        ("methods/_util.py", "rows - 0.5", "0.5 - rows"),
        ("flip.txt", "no", "yes"),
    ],
)
def test_a_saved_model_answers_as_before_or_refuses_and_says_what_to_do(
    cli, patches, file, old, new
):
    cli.write("methods/mine.py", ENHANCED), cli.write("flip.txt", "no")
    cli.write("methods/_util.py", "def centred(rows): return rows - 0.5")
    harness.run("mine", patches, budget="smoke")
    kept, images = harness.save_model("mine", "kept"), sorted(patches.rglob("*-1.png"))
    before, path = harness.predict(kept, images), cli.folder / file
    if path.suffix == ".py":
        path.write_text(f"# A comment\n{path.read_text()}")
        assert harness.predict(kept, images) == before
    path.write_text(path.read_text().replace(old, new))
    for model, remedy in (
        (kept, "kept/plugin|Put it back"),
        ("mine", "To fit it again: harness run"),
    ):
        with pytest.raises(harness.InputError, match=f"has changed since.*({remedy})"):
            harness.predict(model, images)
    shutil.copytree(kept / "plugin", "methods", dirs_exist_ok=True), cli.write("flip.txt", "no")
    assert harness.predict(kept, images) == before


def test_a_built_in_plugin_that_was_edited_in_a_checkout_refuses_its_models(cli):
    for name in ("harness", "methods", "datasets"):
        shutil.copytree(ROOT / name, cli.folder / "clone" / name)
    plugin, samples = cli.folder / "clone/methods/baselines.py", ROOT / "tests" / "formats"
    plugin.write_text(plugin.read_text().replace("cell_means(pixels)\n", "-cell_means(pixels)\n"))
    for version in (1, 2):
        line = f"predict {samples}/models-{version}/thumbnail {samples}/models-1/phantom.png"
        assert (
            "has changed since"
            in cli(line, code=2, env={"PYTHONPATH": cli.folder / "clone"}).stderr
        )


def test_a_torch_model_keeps_the_normalisation_that_it_was_fitted_with(tmp_path, monkeypatch):
    from tests.networks import stage_and_job

    stage, job = stage_and_job("sqnet", size=64, images=3)
    model = stage.fit(job)
    model.save(tmp_path)
    monkeypatch.setattr(stage, "mean", (0.1, 0.1, 0.1))
    np.testing.assert_array_equal(
        stage.load(tmp_path, job).features(job.val.inputs), model.features(job.val.inputs)
    )
