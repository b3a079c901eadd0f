"""The commands for contributors."""

from typing import Annotated

import typer
from typer import Argument, Option

import harness
from harness.cli.output import print_blocks, say

app = typer.Typer()


@app.command()
def new(
    name: Annotated[str, Argument(show_default=False)],
    template: Annotated[str, Option(help="torch, keras or sklearn.")] = "torch",
) -> None:
    """Write a working methods/NAME.py in the current folder."""
    print(harness.new_method(name, template))
    own = name.replace("_", "-")
    say(f"Next:\n  harness check {own}\n  harness run --method {own} --dataset demo --budget smoke")


@app.command()
def check(name: Annotated[str, Argument(help="'all', or names with commas between.")]) -> None:
    """Test a method against the plugin contract."""
    findings = harness.check_method(name)
    lines = [
        f"FAIL {each.method} {each.rule}: {each.problem.rstrip('.')}."
        if each.problem
        else f"ok   {each.method} {each.rule}"
        for each in findings
    ]
    print_blocks(["\n".join(lines)])
    raise typer.Exit(1 if any(each.problem for each in findings) else 0)
