"""The command for finite chains."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from runner.cli import arguments as arg
from runner.cli.output import print_json, print_table, say
from samplers.errors import InputError

app = typer.Typer()
MOST_STATES = 40  # printed; --json gives all


@app.command()
def markov(
    matrix: Annotated[
        Path, Argument(metavar="MATRIX", help="A table, from,to,p rows, JSON, .npy, .npz or .mtx.")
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
    from samplers.model.labels import printable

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
        say(printable(" ".join(map(str, facts["path"]))))
