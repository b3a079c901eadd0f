"""The `harness` command. Each command imports what it needs when it runs, so help is instant."""

import gc
import os
import signal
import sys
from typing import Annotated

import typer

from harness.cli import data, models, plugins, reviews, runs
from harness.cli.output import say
from harness.common.errors import InputError, MethodError

app = typer.Typer(
    help="Re-run COVID-19 chest image classifiers on shared splits, and audit reported figures.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for commands in (runs, reviews, models, plugins):
    app.add_typer(commands.app)
app.add_typer(data.app, name="data")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from harness.storage.versions import versions

        print("cxr-harness", versions("cxr-harness")["cxr-harness"])
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    gc.set_threshold(50_000)  # The default spends a quarter of each import on collecting.
    try:
        app(prog_name="harness")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        say(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
        sys.exit(1)
    except (InputError, MethodError) as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # Spares the last collection, of a process that is ending.
