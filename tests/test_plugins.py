import pytest
from safetensors.numpy import load_file

import harness
from harness.plugin import Weights
from tests.helpers import ALL


@pytest.mark.parametrize("template", ["torch", "keras", "sklearn"])
def test_a_new_method_passes_its_check_and_reaches_the_leaderboard(cli, patches, template):
    cli(f"new mine --template {template}")
    assert "FAIL" not in cli("check mine").stdout
    cli(f"run --method mine --dataset {patches} --budget smoke")
    assert cli.rows()["mine"]["n_test"] == 24
    assert "exists already" in cli("new mine", code=2).stderr


def test_the_built_in_methods_pass_the_check():
    findings = harness.check_method("all,reference")
    assert {finding.method for finding in findings} == {*ALL, "reference"}
    assert [finding for finding in findings if finding.problem] == []


FAULTS = {
    "shape": (
        {"in_predict": "if len(inputs) != 16: return probabilities[:, 0]"},
        "Return one row per input",
    ),
    "sum": ({"in_predict": "if len(inputs) != 16: return exps * 2"}, "Apply a softmax"),
    "batch": (
        {"in_predict": "probabilities = np.roll(probabilities, len(inputs) < 9, axis=1)"},
        "batch's size changes",
    ),
    "order": ({"in_predict": "probabilities = probabilities[::-1]"}, "batch's order changes"),
    "unseeded": (
        {"in_fit": "model.weights += np.random.default_rng().normal(size=model.weights.shape)"},
        "with one seed differ",
    ),
    "fixed-seed": ({"in_fit": "job.rng = np.random.default_rng(42)"}, "fixes a seed"),
    "forgets": (
        {"in_load": "return Linear(np.zeros((256, setup.classes)))"},
        "differently once reloaded",
    ),
    "plain": (
        {"in_load": "if setup.plain: return Linear(np.zeros((256, setup.classes)))"},
        "differently under --plain",
    ),
    "cannot-load": ({"in_load": "open(folder / 'absent')"}, "does not reload"),
    "classes": (
        {"in_fit": "model.weights = np.zeros((256, 3))"},
        "Take the number of classes from `setup.classes`",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_check_catches_a_fault_and_says_how_to_mend_it(cli, fault):
    code, advice = FAULTS[fault]
    cli.plugin("mine", **code)
    (problem,) = [finding.problem for finding in harness.check_method("mine") if finding.problem]
    assert advice in problem


def test_a_broken_plugin_breaks_no_other_command(cli, patches):
    cli.write("methods/garbled.py", "def (")
    cli.write("methods/needy.py", "import absent_library\nmethod = Method(1, 2)")
    listed = {each["name"]: each for each in cli.json("list methods")}
    assert "SyntaxError" in listed["garbled"]["problem"]
    cli(f"run --method majority --dataset {patches}")
    table = cli(f"run --method garbled,needy,majority --dataset {patches}", code=1).stdout
    assert all(words in table for words in ("SyntaxError", "absent_library", "majority"))
    assert "absent_library" in cli("check needy", code=1).stdout


def test_two_plugins_with_one_name_are_an_error(cli):
    cli.plugin("mine", declared=", name='majority'")
    error = cli("run --method majority --dataset demo", code=2).stderr
    assert all(words in error for words in ("Two plugins", "mine.py", "baselines.py"))


def test_another_package_registers_through_an_entry_point(cli, patches):
    source = cli.plugin("moved").read_text()
    (cli.folder / "methods" / "moved.py").unlink()
    cli.write("site/their_package/__init__.py", "")
    cli.write("site/their_package/net.py", source)
    cli.write("site/their_package-1.0.dist-info/METADATA", "Name: their-package\nVersion: 1.0\n")
    cli.write(
        "site/their_package-1.0.dist-info/entry_points.txt",
        "[cxr_harness.methods]\ntheirs = their_package.net\n",
    )
    cli(
        f"run --method theirs --dataset {patches} --budget smoke",
        env={"PYTHONPATH": cli.folder / "site"},
    )
    assert cli.rows()["theirs"]["accuracy"] > 0.9


def test_comparison_networks_run_by_name_with_their_weights(real_weights, textures, cli):
    rows = harness.run("timm:resnet18,features:resnet18", textures, budget="smoke").rows
    by_name = {row["method"]: row for row in rows}
    assert by_name["features:resnet18"]["accuracy"] > 0.9
    assert by_name["timm:resnet18"]["accuracy"] > 0.6
    frozen = load_file(
        harness.save_model("features:resnet18", "kept") / "stage-0/model.safetensors"
    )
    pretrained = load_file(Weights.timm("resnet18").locate())
    assert all((tensor == pretrained[name]).all() for name, tensor in frozen.items())
    assert by_name["timm:resnet18"]["parameters"] == 11_178_051
    assert "Did you mean 'resnet18'?" in cli("check timm:resnet81", code=2).stderr


@pytest.mark.parametrize("name", ["resnet50", "inception_v3", "densenet121", "inception_resnet_v2"])
def test_the_papers_comparison_networks_load_their_weights(real_weights, name):
    from harness.torchnet import FrozenNetwork
    from tests.networks import stage_and_job

    for family, width in (("timm", 3), ("features", 1024)):
        stage, job = stage_and_job(f"{family}:{name}", images=2, size=96)
        job.weights = stage.weights.locate()
        outputs = FrozenNetwork.fit(stage, job).features(job.val.inputs)
        assert outputs.shape[1] == width if family == "timm" else outputs.shape[1] >= width
        assert abs(outputs).max() < 1e4


def test_two_families_with_one_argument_share_no_fit(cli, patches):
    source = cli.plugin("kin").read_text().replace("method = Method(", "plain = lambda _: Method(")
    cli.write(
        "methods/kin.py",
        f"{source}one = Family(plain, name='one')\ntwo = Family(plain, name='two')",
    )
    printed = cli(f"run --method one:x,two:x --dataset {patches} --budget smoke").stderr
    assert all(f"{name}:x fit" in printed for name in ("one", "two"))
