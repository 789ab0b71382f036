"""The options of a run: one definition for the command line, Python, config files and studies."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from samplers.errors import InputError, suggestion

MOST_CHAINS = 4096
NESTED_FROM = 32  # chains; fewer can each afford to mix by themselves
GROUPS = 8
SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}

Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(gt=0, le=1e15)]


class Options(msgspec.Struct, frozen=True, kw_only=True):
    chains: Annotated[int, Meta(ge=1, le=MOST_CHAINS)] = 4
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    sampler: str = "auto"
    explore: Literal["off", "auto", "thorough"] = "auto"
    warmup: Annotated[int, Meta(ge=0)] | None = None
    thin: Count | None = None
    threads: Count = 1  # more would change the rounding, and chains already fill the cores

    rhat: Annotated[float, Meta(gt=1, le=100)] = 1.01  # this and the ESS: Vehtari et al. 2021
    ess: Amount = 400
    mcse: Amount | None = None
    monitor: tuple[str, ...] = ()
    max_draws: Count | None = None

    max_time: Amount | None = None
    workers: Count | None = None
    address: str | None = None
    inline: bool = False
    cpus_per_chain: Amount | None = None
    resources: dict[str, Amount] = {}
    checkpoint: Amount = 10  # seconds of work that a lost actor may cost

    @property
    def draw_limit(self) -> int:
        return self.max_draws or max(1_000_000, int(25 * self.ess))

    @property
    def groups(self) -> int | None:
        return GROUPS if self.chains >= NESTED_FROM else None

    @property
    def target(self) -> dict[str, Any]:
        """The stopping options, as they come back from JSON."""
        return {**self.only(STOPPING), "monitor": list(self.monitor)}

    def only(self, names: Collection[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


NAMES: tuple[str, ...] = Options.__struct_fields__
SAMPLING = NAMES[: NAMES.index("rhat")]  # fixed for the life of a run
STOPPING = NAMES[NAMES.index("rhat") : NAMES.index("max_time")]  # kept on resume unless given
PLACEMENT = NAMES[NAMES.index("max_time") :]  # given afresh each time
WHERE = ("workers", "address", "inline", "cpus_per_chain", "resources")


def options_from(given: Mapping[str, Any], allowed: Collection[str] = NAMES) -> Options:
    """None stands for the default."""
    fields = {}
    for name, value in given.items():
        if name not in allowed:
            known = name in NAMES
            advice = "It is fixed when a run begins." if known else suggestion(name, allowed)
            raise InputError(f"There is no option {name!r} here. {advice}")
        if isinstance(value, str) and name in ("max_time", "checkpoint"):
            value = _seconds(name, value)
        if isinstance(value, str) and name == "monitor":
            value = [value]
        if value is not None:
            fields[name] = value.item() if hasattr(value, "item") else value
    try:
        options = msgspec.convert(fields, Options, strict=False)
    except msgspec.ValidationError as error:
        expected, _, name = str(error).partition(" - at `$.")
        name = re.split(r"\W", name)[0]
        raise InputError(f"The option {name} is {fields[name]!r}. {expected}.") from None
    if options.inline and (options.address or options.workers):
        raise InputError("`inline` runs the chains in this process: leave out address and workers.")
    return options


def _seconds(name: str, text: str) -> float:
    part = r"(\d+(?:\.\d+)?)\s*([smhd]|$)\s*"
    if not re.fullmatch(f"(?:{part})+", text.strip()):
        raise InputError(f"The option {name} is {text!r}. Write it like 90s, 30m, 1h30m or 7d.")
    return sum(float(number) * SECONDS[unit] for number, unit in re.findall(part, text.strip()))


def underscored(table: Mapping[str, Any]) -> dict[str, Any]:
    """A file may spell an option as the command line does."""
    renamed = {name.replace("-", "_"): value for name, value in table.items()}
    if len(renamed) < len(table):
        raise InputError("An option is given twice, once with - and once with _.")
    return renamed
