"""The words that programs and people write for a missing value."""

from collections.abc import Collection

from runner.inputs.cells import FAILED_FORMULA

# By case, since Na is sodium. Among words, "none" is a treatment.
AMONG_WORDS = {"", "NA", "na", "N/A", "n/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN", "NaT"}
AMONG_WORDS |= {"NULL", "null", "\\N", "?", ".", "-", "--"}
AMONG_NUMBERS = {word.lower() for word in AMONG_WORDS} | {"none"}


def is_missing_number(cell: str) -> bool:
    return cell.lower() in AMONG_NUMBERS or FAILED_FORMULA.fullmatch(cell) is not None


def missing_words(labels: Collection[str]) -> set[str]:
    missing = {each for each in labels if each in AMONG_WORDS or FAILED_FORMULA.fullmatch(each)}
    return missing - {"-", "--"} if "+" in labels else missing


def no_value(where: str, place: str, word: str) -> str:
    if not word:
        return f"{where} has no value {place}. Fill it in or remove the row."
    return (
        f"{where} has no value {place}, only {word!r}. "
        "Fill it in or remove the row; if that names a group, rename the group."
    )
