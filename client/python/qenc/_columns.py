"""Picks columns of a table by the rules of the command's reader."""

import numbers
import re
from collections.abc import Iterable, Sequence

from ._errors import InvalidArgumentError

Columns = str | int | Iterable[str | int] | None


def as_list(columns: Columns, option: str) -> list[str]:
    """In the reader's notation, where "#3" is a position even if a column is named 3."""
    if columns is None:
        return []
    several = isinstance(columns, Iterable) and not isinstance(columns, str)
    entries = list(columns) if several else [columns]  # type: ignore[arg-type]
    if not all(isinstance(entry, str | numbers.Integral) for entry in entries) or (
        option == "columns" and not entries
    ):
        raise InvalidArgumentError(f"{option} is {columns!r:.80}; it must be names or positions")
    return [entry if isinstance(entry, str) else f"#{entry}" for entry in entries]


def choose_columns(
    file: str, names: Sequence[str], wanted: Sequence[str], unwanted: Sequence[str]
) -> list[int]:
    """The positions of `wanted`, or of every column, less those of `unwanted`."""
    by_name = {name.lower(): i for i, name in enumerate(names)}
    by_name |= {name: i for i, name in enumerate(names)}
    everything = range(len(names))

    def find(entry: str) -> Sequence[int]:
        if (position := by_name.get(entry, by_name.get(entry.lower()))) is not None:
            return [position]
        if re.fullmatch(r"#?-?\d+", entry) and -len(names) <= int(entry.lstrip("#")) < len(names):
            return [everything[int(entry.lstrip("#"))]]
        if ends := re.fullmatch(r"#?(-?\d+)?:(-?\d+)?", entry):
            start, stop = (int(end) if end else None for end in ends.groups())
            if everything[start:stop] and (stop or 0) <= len(names):
                return everything[start:stop]
        known = f": {list(names)!r:.200}" if any(names) else ""
        raise InvalidArgumentError(f"{file} has no column {entry!r}; it has {len(names)}{known}")

    dropped = {position for entry in unwanted for position in find(entry)}
    chosen = [position for entry in wanted for position in find(entry)] or everything
    if kept := [position for position in chosen if position not in dropped]:
        return kept
    raise InvalidArgumentError(f"{file}: no column is left")
