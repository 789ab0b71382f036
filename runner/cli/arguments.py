"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from samplers.errors import InputError


def _option(text: str, metavar: str | None = None) -> Any:
    return Option(help=text, metavar=metavar, show_default=False)


ModelName = Annotated[str, Argument(metavar="MODEL", help="A Python file, or example:NAME.")]
RunName = Annotated[str, Argument(metavar="RUN", help="A run's folder or object-store URL.")]
DataFile = Annotated[Path | None, _option("CSV, Excel, Parquet, JSON or NPZ.", "FILE")]
Repaired = Annotated[str | None, _option("A repaired model file with the same density.", "FILE")]
Out = Annotated[str | None, _option("A folder or object-store URL. [under mcmc-runs/]", "RUN")]
Config = Annotated[Path | None, _option("A TOML file of these options.", "FILE")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]

Chains = Annotated[int | None, _option("[4]", "N")]
Seed = Annotated[int | None, _option("Fixes the draws and the stopping point. [random]", "N")]
Sampler = Annotated[
    str | None, _option("auto, fitted, metropolis, slice, nuts, hmc or tempering. [auto]", "NAME")
]
Warmup = Annotated[int | None, _option("Steps of warm-up. [until tuning settles]", "N")]
Thin = Annotated[int | None, _option("Keep one step in N. [chosen in warm-up]", "N")]
Threads = Annotated[int | None, _option("BLAS threads a chain. [1]", "N")]

Rhat = Annotated[float | None, _option("Stop when every R-hat is under this. [1.01]", "X")]
Ess = Annotated[float | None, _option("...and every bulk and tail ESS is over this. [400]", "N")]
Mcse = Annotated[float | None, _option("...and every mean's error is under this.", "X")]
Monitor = Annotated[list[str] | None, _option("Watch only this quantity; repeatable.", "NAME")]
MaxDraws = Annotated[int | None, _option("Give up at this many draws a chain. [1,000,000]", "N")]
MaxTime = Annotated[str | None, _option("Give up after, say, 90s, 30m, 2h or 7d.", "TIME")]

Workers = Annotated[int | None, _option("Actors. [one a chain, up to twice the cores]", "N")]
Address = Annotated[str | None, _option("A Ray cluster to join. [a private local Ray]", "ADDRESS")]
Inline = Annotated[bool | None, Option("--inline", help="Run in this process, without Ray.")]
Cpus = Annotated[float | None, _option("CPUs that Ray reserves for each actor. [1]", "X")]
Resources = Annotated[list[str] | None, _option("A Ray resource for each actor.", "NAME=AMOUNT")]
Checkpoint = Annotated[str | None, _option("The most work between checkpoints. [10s]", "TIME")]


def given_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """The run options among a command's arguments, without those that were left out."""
    from runner.options import NAMES

    given = {name: arguments[name] for name in NAMES if arguments.get(name) not in (None, [], ())}
    if "monitor" in given:
        given["monitor"] = [name.strip() for each in given["monitor"] for name in each.split(",")]
    if "resources" in given:
        if any("=" not in item for item in given["resources"]):
            raise InputError("Write --resources as NAME=AMOUNT, such as GPU=1.")
        given["resources"] = dict(item.rsplit("=", 1) for item in given["resources"])
    return given
