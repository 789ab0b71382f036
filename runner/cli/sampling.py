"""The commands that draw: run and resume."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from runner.cli import arguments as arg
from runner.cli.output import (
    EXIT_CODES,
    guarded_stdout,
    print_json,
    print_summary,
    print_table,
    say,
)
from runner.files import read_toml
from runner.options import NAMES, PLACEMENT, STOPPING, WHERE, options_from, underscored
from samplers.errors import InputError, RunError

app = typer.Typer()
PATHS = ("data", "out", "initial")
SUMMARISED_VALUES = 300_000  # a larger run's table waits for `mcmc summary`
SUMMARISED_SCALARS = 40


@app.command()
@arg.with_options(*NAMES)
def run(
    model: arg.ModelName,
    data: arg.DataFile = None,
    out: arg.Out = None,
    initial: arg.Initial = None,
    config: arg.Config = None,
    json: arg.Json = False,
    **given: Any,
) -> None:
    """Sample a model until its chains agree."""
    filed = _configured(config)
    paths = {name: filed.pop(name, None) for name in PATHS}
    options_from(filed, NAMES)
    options = options_from(filed | given)
    from runner.coordinator.launch import start

    data, out, initial = data or paths["data"], out or paths["out"], initial or paths["initial"]
    _finish(lambda observer: start(model, data, out, options, observer, initial), json)


@app.command()
@arg.with_options(*STOPPING, *PLACEMENT)
def resume(
    run: arg.RunName,
    model: arg.Repaired = None,
    data: arg.DataFile = None,
    json: arg.Json = False,
    **given: Any,
) -> None:
    """Go on with a run, or extend a finished one to a stricter target."""
    from runner.coordinator import launch

    _finish(lambda observer: launch.resume(run, model, data, given, observer), json)


def _configured(path: Path | None) -> dict[str, Any]:
    """Its paths are relative to the file."""
    filed = underscored(read_toml(path)) if path else {}
    for name in filed.keys() & PATHS:
        if not isinstance(filed[name], str):
            raise InputError(f"`{name}` in {path} must be a path in quotes.")
        if path and "://" not in filed[name]:
            filed[name] = path.parent / Path(filed[name]).expanduser()
    return filed


def _finish(job: Callable[[Any], Any], json: bool) -> None:
    from runner import display
    from runner.coordinator.watch import Interrupted

    watcher = display.Watcher()
    try:
        with guarded_stdout(), watcher:
            watcher(status := job(watcher))
    except (Interrupted, RunError) as error:
        if isinstance(error, RunError) and not watcher.latest:
            raise
        watcher.print_outcome()
        if json and watcher.latest:
            print_json(watcher.latest)
        raise typer.Exit(128 + error.number if isinstance(error, Interrupted) else 1) from None
    if json:
        print_json(status)
    else:
        _print_estimates(status)
        say(display.outcome(status))
    raise typer.Exit(EXIT_CODES[status.status])


def _print_estimates(status: Any) -> None:
    from runner.analysis.summary import summarise
    from runner.store.reader import open_sample
    from runner.store.run import Run

    if status.status == "converged" and status.draws * len(status.chains) < SUMMARISED_VALUES:
        run = Run(status.run)
        if (sample := open_sample(run)).posterior_width <= SUMMARISED_SCALARS:
            print_summary(summarise(sample, run.manifest().first.options.groups))


@app.command()
@arg.with_options(*WHERE)
def study(
    study: Annotated[str, typer.Argument(metavar="STUDY", help="A TOML file, or example:NAME.")],
    out: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="[mcmc-runs/ and its name]")
    ] = None,
    json: arg.Json = False,
    **given: Any,
) -> None:
    """Run a grid of runs, or go on with it, and tabulate them."""
    from runner.study import running, table

    def progress(done: int, total: int) -> None:
        if done == total or not done % max(total // 10, 1):
            print(f"{done} of {total} cells", file=sys.stderr)

    with guarded_stdout():
        results = running.run_cells(study, out, given, progress)
    causes = dict.fromkeys(row["reasons"] for row in results.rows if row["status"] == "failed")
    if json:
        print_json(results)
    else:
        print_table(*table.across_seeds(results))
        for cause in causes:
            say(f"Failed: {cause}")
        say(f"The table is in {results.out}, as table.csv and table.nc. `mcmc report` plots it.")
    raise typer.Exit(1 if causes else 0)
