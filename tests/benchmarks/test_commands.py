"""Every other command, through the command line and the API, on a small set and a large one."""

import pytest

import harness

COMMANDS = {
    "data check {set}": "check_data('{set}')",
    "data split {set}": "split('{set}')",
    "data duplicates {set}": "duplicates('{set}')",
    "score {csv} --dataset {set}": "score('{csv}', '{set}')",
    "compare thumbnail border --out {out}": "compare('thumbnail', 'border', out='{out}')",
    "verify --out {out}": "verify('{out}')",
    "audit thumbnail --out {out}": "audit('thumbnail', out='{out}')",
    "trials thumbnail --out {out}": "trials('thumbnail', out='{out}')",
    "explain thumbnail --out {out}": "explain('thumbnail', out='{out}')",
    "predict thumbnail {root} --out {out}": "predict('thumbnail', ['{root}'], out='{out}')",
    "explain sqnet --out {out}": "explain('sqnet', out='{out}')",
    "predict sqnet {root} --out {out}": "predict('sqnet', ['{root}'], out='{out}')",
    "report --out {out}": "report('{out}')",
    "evaluate thumbnail {other} --out {out}": "evaluate('thumbnail', '{other}', out='{out}')",
    "data overlap {set} {other}": "overlap('{set}', '{other}')",
    "score thumbnail --specificity 90% --out {out}": (
        "score('thumbnail', specificity=0.9, out='{out}')"
    ),
}


@pytest.fixture(scope="session", params=["demo", "covidx"])
def places(request, real_data, smallest, tmp_path_factory):
    if smallest and request.param != "demo":
        pytest.skip("the smallest size takes one set")
    out, name = tmp_path_factory.mktemp("out"), request.param
    methods = "thumbnail" if smallest else "thumbnail,border,sqnet"
    rows = harness.run(methods, name, budget="smoke", out=out).rows
    root = harness.get_data(name).root
    found = {"set": name, "out": out, "csv": out / rows[0]["predictions"], "root": root}
    return found | {"other": "hannover" if name == "demo" else "radiography"}


@pytest.mark.parametrize("way", ["command", "API"])
@pytest.mark.parametrize("line", COMMANDS)
def test_command(measure, places, smallest, line, way):
    if smallest and not line.startswith("verify"):
        pytest.skip("the smallest size takes one command")
    work, case = line.partition(" {")[0].partition(" --")[0], f"{places['set']}, {way}"
    if way == "API":
        measure(work, case, "ours", "files.call", code=f"harness.{COMMANDS[line]}".format(**places))
    else:
        line = f"-m harness {line}".format(**places)
        measure(work, case, "ours", "files.command", line=line, warm=False)


@pytest.mark.parametrize("way", ["command", "API"])
def test_export(measure, places, smallest, way):
    """Once, since it needs an empty folder."""
    if smallest:
        pytest.skip("the smallest size takes one command")
    case, out = f"{places['set']}, {way}", places["out"]
    if way == "API":
        code = f"harness.export(__import__('tempfile').mkdtemp(dir='.'), out='{out}')"
        measure("export", case, "ours", "files.call", 1, code=code)
    else:
        line = f"-m harness export paper --out {out}"
        measure("export", case, "ours", "files.command", 1, line=line, warm=False)


def test_first_audit(measure, smallest, tmp_path):
    line, cold = f"-m harness audit {'sqnet' if smallest else 'fusion'}", str(tmp_path / "cache")
    measure(
        "first audit",
        "",
        "ours",
        "files.command",
        1,
        {"HARNESS_CACHE": cold},
        line=line,
        warm=False,
    )
