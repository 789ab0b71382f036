"""The commands beside sampling: check, optimize, predict and markov."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from runner.cli import arguments as arg
from runner.cli.output import guarded_stdout, print_json, print_table, say
from samplers.errors import InputError

app = typer.Typer()
MOST_STATES = 40  # printed; --json gives all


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
def optimize(
    model: arg.ModelName,
    data: arg.DataFile = None,
    starts: Annotated[int, Option(metavar="N")] = 16,
    steps: Annotated[int, Option(metavar="N", help="Sweeps from each start.")] = 300,
    cooling: Annotated[
        str, Option(metavar="NAME", help="geometric, linear or logarithmic.")
    ] = "geometric",
    temperature: Annotated[float, Option(metavar="X", help="The first.")] = 10.0,
    seed: arg.Seed = None,
    workers: arg.Workers = None,
    address: arg.Address = None,
    inline: arg.Inline = None,
    json: arg.Json = False,
) -> None:
    """Find the MAP by simulated annealing from many starts."""
    options = arg.given_options(locals())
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
            doubt = " A higher point may exist: raise --starts or --steps." * (found.agreeing == 1)
            say(f"Log-density {found.log_density:.6f}, reached by {agreed}.{doubt}")
    raise typer.Exit(3 * found.unbounded)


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
    say(f"Added to {stored.url}/trace.zarr: {', '.join(groups + ['predictive_density'] * scored)}.")
    for name in (name for name in density if f"{name}_mcse" in density):
        say(f"Log predictive density of {name}, summed over its terms: {density[name].sum():.4f}")
    if status.status != "converged":
        say(outcome(status))


@app.command()
def markov(
    matrix: Annotated[
        Path, Argument(metavar="MATRIX", help="A table, from,to,p rows, .npz or .mtx.")
    ],
    start: Annotated[str | None, Option(metavar="STATE", help="[the first]")] = None,
    steps: Annotated[
        int | None, Option(metavar="N", min=0, help="Give the distribution after N steps.")
    ] = None,
    simulate: Annotated[
        int | None, Option(metavar="N", min=0, help="Give a path of N steps.")
    ] = None,
    target: Annotated[
        str | None,
        Option(
            metavar="W,W,...",
            help="Use MATRIX as a Metropolis-Hastings proposal for these weights.",
        ),
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", min=0)] = None,
    json: arg.Json = False,
) -> None:
    """Analyse a finite Markov chain."""
    from runner.inputs.matrix import read_chain
    from samplers.markov import metropolis_hastings

    chain, facts = read_chain(matrix), dict[str, Any]()
    if target is not None:
        try:
            weights = [float(weight) for weight in target.split(",")]
        except ValueError:
            raise InputError("Write --target as numbers between commas, such as 1,2,0.5.") from None
        chain = metropolis_hastings(weights, chain.matrix, chain.states)
        if chain.size <= MOST_STATES**2:
            facts["matrix"] = chain.matrix.toarray()
    first = (
        {str(state): state for state in chain.states}.get(start, start)
        if start
        else chain.states[0]
    )
    if steps is not None:
        facts["distribution"] = chain.distribution(first, steps)
    if simulate is not None:
        facts["path"] = chain.simulate(first, simulate, rng=seed)
    every, mixing = chain.stationary_distributions, chain.mixing_time()
    if hasattr(every, "toarray"):
        every = every[:MOST_STATES].toarray()
    facts |= {
        "states": chain.states,
        "stationary": every[0] if len(every) == 1 else every,
        "closed_classes": len(chain.closed_classes),
        "irreducible": chain.is_irreducible,
        "period": chain.period,
        "reversible": chain.is_reversible,
        "mixing_time": mixing.steps,
        "mixing_time_kind": mixing.kind,
    }
    print_json(facts) if json else _print_chain(facts, every, steps)


def _print_chain(facts: dict[str, Any], every: Any, steps: int | None) -> None:
    states = [str(state) for state in facts["states"][:MOST_STATES]]
    columns = {
        f"stationary {n + 1}" if len(every) > 1 else "stationary": row
        for n, row in enumerate(every[:8])
    }
    if "distribution" in facts:
        columns[f"after {steps} steps"] = facts["distribution"]
    if "matrix" in facts:
        columns |= {
            f"to {state}": row for state, row in zip(states, facts["matrix"].T, strict=False)
        }
    rows = (
        [state, *(f"{row[at]:.6g}" for row in columns.values())] for at, state in enumerate(states)
    )
    print_table(["state", *columns], rows)
    if len(facts["states"]) > MOST_STATES or len(every) > 8:
        say(
            f"{len(facts['states']):,} states, {facts['closed_classes']:,} closed classes: "
            "see --json."
        )
    kind = facts["mixing_time_kind"]
    time = kind if facts["mixing_time"] is None else f"{facts['mixing_time']:,} steps ({kind})"
    say(f"Irreducible: {'yes' if facts['irreducible'] else 'no'}. Period: {facts['period']}.")
    say(f"Detailed balance: {'yes' if facts['reversible'] else 'no'}. Mixing time to 1/4: {time}.")
    if "path" in facts:
        say(" ".join(map(str, facts["path"])))
