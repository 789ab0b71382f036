"""The `mcmc` command. Each command imports what it needs when it runs, so `--help` is quick."""

import sys

import typer

from runner.cli import markov, reading, sampling, toolbox
from samplers.errors import InputError, RunError

app = typer.Typer(
    help="Run MCMC chains in parallel, and stop when they can no longer be told apart.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (sampling, reading, toolbox, markov):
    app.add_typer(group.app)


def main() -> None:
    try:
        app()
    except (InputError, RunError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
