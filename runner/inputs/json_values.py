"""JSON and JSON Lines, and the tables that pandas writes in them."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from runner.files import TOO_DEEP
from runner.inputs.unpacking import Unpacked
from samplers.errors import InputError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def read_json(source: Unpacked) -> Any:
    """JSON Lines give a list, under any of the suffixes."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(named := dict(pairs)) < len(pairs):
            repeated = Counter(name for name, _ in pairs).most_common(1)[0][0]
            raise InputError(f"{source.path} gives {repeated!r} twice.")
        return named

    with source.text() as file:
        text = file.read().rstrip()
    decoder, values, at = json.JSONDecoder(object_pairs_hook=without_repeats), list[Any](), 0
    try:
        while at < len(text) or not values:
            while text[at : at + 1].isspace():
                at += 1
            value, at = decoder.raw_decode(text, at)
            values.append(value)
    except RecursionError:
        raise InputError(f"{source.path} {TOO_DEEP}") from None
    return values[0] if len(values) == 1 and source.suffix == ".json" else values


def is_split(content: Any) -> bool:
    """Whether it is a DataFrame saved with orient="split"."""
    return (
        isinstance(content, dict)
        and content.keys() - {"index"} == {"columns", "data"}
        and all(isinstance(part, list) for part in content.values())
        and all(isinstance(row, list) for row in content["data"])
        and all(len(row) == len(content["columns"]) for row in content["data"])
    )


def named_values(content: Any, path: Path) -> dict[str, Any]:
    """An object's values, or the columns of a table in any of pandas' orientations."""
    if is_split(content):
        names = [str(name) for name in content["columns"]]
        if len(set(names)) < len(names):
            raise InputError(f"{path} gives {Counter(names).most_common(1)[0][0]!r} twice.")
        # An object of named values may have these two names by chance, so they stay.
        return {**content, **{n: [row[i] for row in content["data"]] for i, n in enumerate(names)}}
    if isinstance(content, dict) and content.keys() == {"schema", "data"}:  # orient="table"
        content = content["data"]
    elif isinstance(content, dict) and _are_alike(rows := list(content.values())):
        if not all(map(str.isdigit, content)):  # orient="columns", the default
            return {name: [column[key] for key in rows[0]] for name, column in content.items()}
        content = rows  # orient="index"
    if isinstance(content, list) and all(isinstance(record, dict) for record in content):
        keys = dict.fromkeys(name for record in content for name in record)
        return {name: [record.get(name) for record in content] for name in keys}
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold an object of named values, or a list of records.")
    return content


def _are_alike(values: list[Any]) -> bool:
    return all(isinstance(each, dict) and each.keys() == values[0].keys() for each in values)
