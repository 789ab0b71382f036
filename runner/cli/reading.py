"""The commands that only look."""

import time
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
    warn_unless_converged,
)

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
def summary(
    run: arg.RunName,
    interval: Annotated[
        float | None,
        typer.Option(metavar="P", help="Medians, intervals of this probability, the best point."),
    ] = None,
    latex: Annotated[bool, typer.Option("--latex", help="Those as a table. [P = 0.6827]")] = False,
    variable: arg.Variables = None,
    json: arg.Json = False,
) -> None:
    """Means, quantiles, Monte Carlo errors, diagnostics and acceptance rates."""
    from runner.analysis.intervals import ONE_SIGMA, intervals
    from runner.analysis.summary import summarise
    from runner.display import outcome
    from runner.store.reader import open_sample
    from runner.store.run import Run

    stored, names = Run(run), variable or ()
    status = stored.status()
    if interval is None and not latex:
        table = summarise(open_sample(stored), stored.manifest().first.options.groups, names)
        if json:
            return print_json(status, table)
        print_summary(table)
    else:
        found = intervals(run, ONE_SIGMA if interval is None else interval, names)
        if json:
            return print_json(status, found, {"latex": found.latex()} if latex else {})
        if latex:
            print(found.latex())
            return warn_unless_converged(status)
        print_table(*found.table())
        say(found.caption())
    say(outcome(status))


@app.command()
def compare(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Of the same observations.")],
    json: arg.Json = False,
) -> None:
    """Evidence and LOO side by side, with their errors."""
    from runner.analysis.comparison import compare

    with guarded_stdout():
        comparison = compare(*runs)
    if json:
        return print_json(comparison)
    print_table(*comparison.table())
    for note in comparison.notes:
        say(note)


@app.command()
def corner(
    run: arg.RunName,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Ending in .png or .pdf.")],
    variable: arg.Variables = None,
    overwrite: arg.Overwrite = False,
) -> None:
    """Draw a corner plot."""
    from runner.report.corner_plot import corner
    from runner.store.run import Run

    corner(run, file, variable or (), overwrite=overwrite)
    warn_unless_converged(Run(run).status())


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
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Ending in .nc, .csv or .txt.")],
    overwrite: arg.Overwrite = False,
) -> None:
    """Write a run as NetCDF, CSV or GetDist's files."""
    from runner.analysis.exporting import export

    export(run, file, overwrite=overwrite)
