"""The arguments that several commands share."""

import functools
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from samplers.errors import InputError

Command = Callable[..., None]


def _option(text: str, metavar: str | None = None) -> Any:
    return Option(help=text, metavar=metavar, show_default=False)


ModelName = Annotated[str, Argument(metavar="MODEL", help="A Python file, or example:NAME.")]
RunName = Annotated[str, Argument(metavar="RUN", help="A run's folder or object-store URL.")]
DataFile = Annotated[Path | None, _option("CSV, Excel, Parquet, JSON or NPZ.", "FILE")]
Repaired = Annotated[str | None, _option("A repaired model file with the same density.", "FILE")]
Out = Annotated[str | None, _option("A folder or object-store URL. [under mcmc-runs/]", "RUN")]
Config = Annotated[Path | None, _option("A TOML file of these options.", "FILE")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]

RUN_OPTIONS = {
    "chains": Annotated[int | None, _option("[4]", "N")],
    "seed": Annotated[int | None, _option("Fixes the draws and the stopping point. [random]", "N")],
    "sampler": Annotated[
        str | None,
        _option("auto, fitted, metropolis, slice, nuts, hmc or tempering. [auto]", "NAME"),
    ],
    "warmup": Annotated[int | None, _option("Steps of warm-up. [until tuning settles]", "N")],
    "thin": Annotated[int | None, _option("Keep one step in N. [chosen in warm-up]", "N")],
    "threads": Annotated[int | None, _option("BLAS threads a chain. [1]", "N")],
    "rhat": Annotated[float | None, _option("Stop when every R-hat is under this. [1.01]", "X")],
    "ess": Annotated[
        float | None, _option("...and every bulk and tail ESS is over this. [400]", "N")
    ],
    "mcse": Annotated[float | None, _option("...and every mean's error is under this.", "X")],
    "monitor": Annotated[
        list[str] | None, _option("Watch only this quantity; repeatable.", "NAME")
    ],
    "max_draws": Annotated[
        int | None, _option("Give up at this many draws a chain. [1,000,000]", "N")
    ],
    "max_time": Annotated[str | None, _option("Give up after, say, 90s, 30m, 2h or 7d.", "TIME")],
    "workers": Annotated[int | None, _option("Actors. [one a chain, up to twice the cores]", "N")],
    "address": Annotated[
        str | None, _option("A Ray cluster to join. [a private local Ray]", "ADDRESS")
    ],
    "inline": Annotated[bool | None, Option("--inline", help="Run in this process, without Ray.")],
    "cpus_per_chain": Annotated[
        float | None, _option("CPUs that Ray reserves for each actor. [1]", "X")
    ],
    "resources": Annotated[
        list[str] | None, _option("A Ray resource for each actor.", "NAME=AMOUNT")
    ],
    "checkpoint": Annotated[
        str | None, _option("The most work between checkpoints. [10s]", "TIME")
    ],
}


def with_options(*names: str) -> Callable[[Command], Command]:
    """Give a command these run options. Its `**keywords` get those that the user gave."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            options = {name: arguments.pop(name) for name in names}
            command(**arguments, **_given(options))

        *own, _keywords = signature(command).parameters.values()
        added = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=RUN_OPTIONS[name])
            for name in names
        ]
        vars(wrapper)["__signature__"] = Signature([*own, *added])
        return wrapper

    return decorate


def _given(options: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value not in (None, [], ())}
    if "monitor" in given:
        given["monitor"] = [name.strip() for each in given["monitor"] for name in each.split(",")]
    if "resources" in given:
        if any("=" not in item for item in given["resources"]):
            raise InputError("Write --resources as NAME=AMOUNT, such as GPU=1.")
        given["resources"] = dict(item.rsplit("=", 1) for item in given["resources"])
    return given
