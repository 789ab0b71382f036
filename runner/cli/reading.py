"""The commands that only look."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from runner.cli import arguments as arg
from runner.cli.output import EXIT_CODES, print_json, print_summary, say

app = typer.Typer()


@app.command()
def status(
    run: arg.RunName,
    watch: Annotated[bool, typer.Option("--watch", help="Follow it until it ends.")] = False,
    json: arg.Json = False,
) -> None:
    """How a run stands, and whether it is alive."""
    from runner import display
    from runner.store.run import Run

    stored = Run(run)
    latest = stored.status()
    if watch:
        with display.Watcher() as observer:
            while latest.status == "running":
                observer(latest)
                time.sleep(1)
                latest = stored.status()
    if json:
        latest.reasons += latest.delays() if latest.status == "running" else []
        return print_json(latest)
    for note in [] if watch else latest.notes:
        say(note)
    if latest.status == "running":
        say(display.table(latest))
    say(display.outcome(latest))


@app.command()
def summary(run: arg.RunName, json: arg.Json = False) -> None:
    """Means, quantiles, Monte Carlo errors, diagnostics and acceptance rates."""
    from runner.analysis.summary import summarise
    from runner.display import outcome
    from runner.store.reader import open_sample
    from runner.store.run import Run

    stored = Run(run)
    table = summarise(open_sample(stored), stored.manifest().first.options.groups)
    if json:
        return print_json(stored.status(), table)
    print_summary(table)
    say(outcome(stored.status()))


@app.command()
def example(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None) -> None:
    """List the bundled models and studies, or print one."""
    from samplers import examples

    if name:
        print(examples.path_of(name).read_text(encoding="utf-8"), end="")
        return
    for known, path in examples.paths().items():
        print(f"{examples.PREFIX + known:24}{examples.headline(path)}")


@app.command()
@arg.with_options("rhat", "ess", "mcse", "monitor")
def diagnose(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="NetCDF, Zarr, CSV or emcee's HDF5.")
    ],
    warmup: Annotated[
        int | None, typer.Option(metavar="N", help="Draws to leave out of each chain.")
    ] = None,
    json: arg.Json = False,
    **options: Any,
) -> None:
    """Give the same verdict on another tool's draws."""
    from runner import display
    from runner.analysis.diagnosis import diagnose

    found = diagnose(*files, warmup=warmup, **options)
    if json:
        print_json(found)
    else:
        say(
            f"{display.HEADLINES[found.status][0]}: {found.chains} chains of {found.draws:,} draws."
        )
        for text in [
            f"{display.diagnostics(found)} (the worst).",
            *found.notes,
            *(f"- {r}" for r in found.reasons),
        ]:
            say(text)
    raise typer.Exit(EXIT_CODES[found.status])


@app.command()
def report(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run or a study.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="[report.html in the run]")
    ] = None,
) -> None:
    """Write one self-contained HTML page."""
    from runner.report.page import write_report

    say(write_report(run, out))


@app.command()
def export(
    run: arg.RunName,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Ending in .nc or .csv.")],
    overwrite: Annotated[bool, typer.Option("--overwrite")] = False,
) -> None:
    """Write a run as NetCDF or CSV."""
    from runner.analysis.exporting import export

    export(run, file, overwrite=overwrite)
