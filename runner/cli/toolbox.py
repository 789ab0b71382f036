"""The commands beside sampling: check, optimize and predict."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from runner.cli import arguments as arg
from runner.cli.output import EXIT_CODES, guarded_stdout, print_json, say
from runner.options import WHERE

app = typer.Typer()


@app.command()
def check(
    model: arg.ModelName,
    data: arg.DataFile = None,
    seed: Annotated[int, Option(metavar="N")] = 0,
    json: arg.Json = False,
) -> None:
    """Test a model's moves and gradient against its density."""
    from runner.analysis.checking import check

    with guarded_stdout():
        outcomes = check(model, data, seed=seed)
    failed = [outcome.subject for outcome in outcomes if outcome.passed is False]
    if json:
        print_json({"passed": not failed, "failed": failed, "checks": outcomes})
    for outcome in [] if json else outcomes:
        word = {True: "ok", False: "WRONG", None: "unsure"}[outcome.passed]
        say(f"{word:7}{outcome.subject}: {outcome.detail}")
    raise typer.Exit(int(bool(failed)))


@app.command()
@arg.with_options("seed", *WHERE)
def optimize(
    model: arg.ModelName,
    data: arg.DataFile = None,
    starts: Annotated[int, Option(metavar="N")] = 16,
    steps: Annotated[
        int | None,
        Option(metavar="N", help="Sweeps from each start. [300; fewer over 33 dimensions]"),
    ] = None,
    cooling: Annotated[
        str, Option(metavar="NAME", help="geometric, linear or logarithmic.")
    ] = "geometric",
    temperature: Annotated[float, Option(metavar="X", help="The first.")] = 10.0,
    json: arg.Json = False,
    **options: Any,
) -> None:
    """Find the MAP by simulated annealing from many starts."""
    from runner.analysis.optimum import optimize

    with guarded_stdout():
        found = optimize(
            model,
            data,
            starts=starts,
            steps=steps,
            cooling=cooling,
            temperature=temperature,
            **options,
        )
    if json:
        print_json(found)
    else:
        for name, value in found.point.items():
            say(f"{name} = {value}")
        agreed = f"{found.agreeing} of {found.starts} starts"
        if found.unbounded:
            say(f"There is no MAP: the density is unbounded toward this point, as {agreed} found.")
        else:
            say(f"Log-density {found.log_density:.6f}, reached by {agreed}.")
            if found.agreeing == 1:
                say("A higher point may exist: raise --starts or --steps.")
    raise typer.Exit(EXIT_CODES["not_converged"] if found.unbounded else 0)


@app.command()
def predict(
    run: arg.RunName,
    data: Annotated[Path | None, Option(metavar="FILE", help="New data. [those fitted]")] = None,
    model: arg.Repaired = None,
    log_likelihood: Annotated[
        bool, Option("--log-likelihood", help="Add it pointwise, for LOO.")
    ] = False,
    seed: Annotated[int | None, Option(metavar="N", help="[the run's]")] = None,
    json: arg.Json = False,
) -> None:
    """Add posterior predictive draws to a run."""
    from runner.analysis.prediction import add_predictions
    from runner.display import outcome
    from runner.store.reader import read_group
    from runner.store.run import Run

    stored = Run(run)
    with guarded_stdout():
        groups = add_predictions(stored, data, model, log_likelihood, seed)
    scored = "predictions_log_likelihood" in groups
    density = read_group(stored, "predictive_density") if scored else {}
    status = stored.status()
    if json:
        return print_json(
            {"status": status.status, "groups": groups, "log_predictive_density": density}
        )
    added = [*groups, "predictive_density"] if scored else groups
    say(f"Added to {stored.url}/trace.zarr: {', '.join(added)}.")
    for name in (name for name in density if f"{name}_mcse" in density):
        say(f"Log predictive density of {name}, summed over its terms: {density[name].sum():.4f}")
    if status.status != "converged":
        say(outcome(status))
