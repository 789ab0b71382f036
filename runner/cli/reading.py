"""The commands that only look."""

import time
from typing import Annotated

import typer

from runner.cli import arguments as arg
from runner.cli.output import print_json, print_summary, say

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
        with display.watching() as observer:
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
    from runner.display import outcome
    from runner.store.reader import open_sample
    from runner.store.run import Run
    from runner.summary import summarise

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
