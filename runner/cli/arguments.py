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


ModelName = Annotated[
    str, Argument(metavar="MODEL", help="A Python or Stan file, or example:NAME.")
]
RunName = Annotated[str, Argument(metavar="RUN", help="A run's folder or object-store URL.")]
DataFile = Annotated[Path | None, _option("CSV, Excel, Parquet, JSON or NPZ.", "FILE")]
Repaired = Annotated[str | None, _option("A repaired model file with the same density.", "FILE")]
Out = Annotated[str | None, _option("A folder or object-store URL. [under mcmc-runs/]", "RUN")]
Initial = Annotated[str | None, _option("Start from this run's draws and tuning.", "RUN")]
Config = Annotated[Path | None, _option("A TOML file of these options.", "FILE")]
Variables = Annotated[list[str] | None, _option("Only this, or one scalar; repeatable.", "NAME")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a file that exists.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]

RUN_OPTIONS: dict[str, tuple[Any, str | None, str]] = {
    "chains": (int, "N", "[4]"),
    "seed": (int, "N", "Fixes the draws and the stopping point. [random]"),
    "sampler": (str, "NAME", "auto, fitted, metropolis, slice, nuts, hmc or tempering. [auto]"),
    "explore": (str, "EFFORT", "How hard to look for other modes: off, auto or thorough. [auto]"),
    "warmup": (int, "N", "Steps of warm-up. [until tuning settles]"),
    "thin": (int, "N", "Keep one step in N. [chosen in warm-up]"),
    "threads": (int, "N", "BLAS threads a chain. [1]"),
    "rhat": (float, "X", "Stop when every R-hat is under this. [1.01]"),
    "ess": (float, "N", "...and every bulk and tail ESS is over this. [400]"),
    "mcse": (float, "X", "...and every mean's error is under this."),
    "monitor": (list[str], "NAME", "Watch only this quantity; repeatable."),
    "max_draws": (int, "N", "Give up at this many draws a chain. [1,000,000]"),
    "max_time": (str, "TIME", "Give up after, say, 90s, 30m, 2h or 7d."),
    "workers": (int, "N", "Actors; any beyond the chains help them. [one a chain]"),
    "address": (str, "ADDRESS", "A Ray cluster to join. [a private local Ray]"),
    "inline": (bool, None, "Run in this process, without Ray."),
    "cpus_per_chain": (float, "X", "CPUs that Ray reserves for each actor. [1]"),
    "resources": (list[str], "NAME=AMOUNT", "A Ray resource for each actor."),
    "checkpoint": (str, "TIME", "The most work between checkpoints. [10s]"),
}


def _parameter(name: str) -> Parameter:
    kind, metavar, text = RUN_OPTIONS[name]
    option = Option(f"--{name.replace('_', '-')}", help=text, metavar=metavar, show_default=False)
    return Parameter(
        name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


def with_options(*names: str) -> Callable[[Command], Command]:
    """Give a command these run options. Its `**keywords` get those that the user gave."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            options = {name: arguments.pop(name) for name in names}
            command(**arguments, **_given(options))

        *own, _keywords = signature(command).parameters.values()
        vars(wrapper)["__signature__"] = Signature([*own, *map(_parameter, names)])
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
