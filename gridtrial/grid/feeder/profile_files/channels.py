"""Picks one series from an export that has several: in columns, in interleaved rows or in blocks."""

import re
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridtrial.core.errors import InputError, listed, suggest
from gridtrial.grid.feeder.profile_files.table import DATE, Table, folded, sampled
from gridtrial.grid.feeder.profile_files.units import UNIT, is_quantity, kind_of

_IDENTIFIER = re.compile(
    r"(?<![a-z])(id|no|nr|number|serial|meter|account|customer|code|ean|mprn|mpan|nmi|esiid|prm|channel|register"
    r"|obis|direction|duration|length|quality|status|flag|version)(?![a-z])",
    re.I,
)
_DIRECTION = re.compile(r"import|export|deliver|receiv|consum|generat|produc|inject", re.I)
_UNIT_FIRST = re.compile(rf"{UNIT.pattern}\W*[\d.,]+", re.I)
_MEASURED = re.compile(r"\W*\d*[.,]\d+")
TITLE_WORDS = 6
_CHANNEL = re.compile(r"(?<![a-z])(channel|kanal|direction|flow|register|obis)(?![a-z])", re.I)


def pick_column(table: Table, wanted: str | None) -> NDArray[Any]:
    """The place of the values in each block, or -1 in a block that does not have them."""
    if table.value_column is not None and folded(wanted or "") in (
        "",
        folded(table.name(table.value_column)),
    ):
        return np.full(len(table.blocks), table.value_column)
    names = {at: table.name(at) for at in table.cells.columns if _holds_values(table, at)}
    if not names:
        raise InputError(
            f"{table.path}:{table.cells.index[0]}: has no column of numbers: "
            "separate cells with commas or semicolons"
        )
    if wanted is None:
        readings = [at for at in names if not _identifies(table, at)] or list(names)
        if len(readings) > 1:
            choices = listed(names[at] for at in readings)
            raise InputError(f"{table.path}: has several value columns: set 'column' to one of {choices}")
        return np.full(len(table.blocks), readings[0])
    places = [
        {at for row in block.headers for at in table.cells.columns if folded(row[at]) == folded(wanted)}
        for block in table.blocks
    ]
    if max(map(len, places)) > 1:
        raise InputError(f"{table.path}: several columns are named '{wanted}': choose one by number")
    if any(places):
        return np.array([min(own, default=-1) for own in places])
    if wanted.strip().isdecimal() and int(wanted) - 1 in names:
        return np.full(len(table.blocks), int(wanted) - 1)
    known = [block.name(at) for block in table.blocks[1:] or table.blocks for at in names]
    raise InputError(f"{table.path}: has no column '{wanted}': {suggest(wanted, known)}")


def _holds_values(table: Table, column: int) -> bool:
    """One that is named as a power or an energy always counts, so that no other stands in for it."""
    if column in table.time_columns:
        return False
    filled = sampled(table.cells[column][table.cells[column] != ""])
    if filled.map(lambda cell: is_quantity(cell) or bool(_UNIT_FIRST.fullmatch(cell))).sum() > 0.1 * len(
        filled
    ):
        return True
    return bool(kind_of(table.name(column))) and not (len(filled) and filled.str.isalpha().all())


def _identifies(table: Table, column: int) -> bool:
    """Whether it is named as a meter's number or the like, and has a few whole numbers."""
    name, cells = table.name(column), sampled(table.cells[column])
    if kind_of(name) or not _IDENTIFIER.search(name):
        return False
    return bool(cells.str.fullmatch(r"\d*|\d\.\d\.\d").all() and cells.nunique() <= len(cells) / 2)


def unit_column(table: Table) -> int | None:
    sample = sampled(table.cells)
    return next((at for at in sample if sample[at].str.fullmatch(UNIT).mean() > 0.5), None)


def name_channels(
    table: Table, places: NDArray[Any], instants: NDArray[Any], judged: NDArray[Any]
) -> pd.Series:
    """Each row's channel, which is an empty text where the file has only one.

    What the file calls a channel is one. So is whatever else tells apart the `judged` rows of one instant.
    """

    def clashes(keys: list[NDArray[Any]]) -> int:
        return int(pd.DataFrame(dict(enumerate([instants, *keys])))[judged].duplicated().sum())

    headings = [block.name(at) for block, at in zip(table.blocks, places, strict=True)]
    stated = [_one_spelling(headings)[table.block_of]]
    possible = []
    most_at_once = pd.Series(instants[judged]).value_counts().max()
    for at in table.cells.columns:
        if at in table.time_columns or at in places:
            continue
        distinct = set(table.cells[at])
        if len(distinct) > len(instants) / 2 or any(map(_MEASURED.fullmatch, distinct)):
            continue
        if _CHANNEL.search(table.name(at)) or all(map(_DIRECTION.search, distinct)):
            stated.append(_one_spelling(table.cells[at]))
        elif len(distinct) <= 2 * most_at_once:  # A channel may have a name for each of two tariffs.
            possible.append(_one_spelling(table.cells[at]))
    if clashes([]) > len(instants) / 4:  # Fewer are the overlap of files that were joined.
        titles = np.array([_undated(block.title) for block in table.blocks], object)
        numbers = np.array([f"block {number}" for number in range(len(table.blocks))], object)
        possible += [titles[table.block_of], numbers[table.block_of]]

    keys = [each for each in stated if len(set(each)) > 1]
    while possible and (before := clashes(keys)):
        best = min(possible, key=lambda each: clashes([*keys, each]))
        if clashes([*keys, best]) > 0.75 * before:
            break
        keys.append(best)
    names = pd.Series(
        [" ".join(parts) for parts in zip(*keys, strict=True)] if keys else [""] * len(instants)
    )
    return names.map(_tariffs_joined(names, instants, judged))


def _one_spelling(names: Any) -> NDArray[Any]:
    codes, spellings = pd.factorize(np.asarray(names, object))
    first: dict[str, str] = {}
    return np.asarray(np.array([first.setdefault(folded(name), name) for name in spellings], object)[codes])


def _undated(title: str) -> str:
    """Its last words, which are the same above each day of one channel."""
    return " ".join(re.sub(r"\d+:\d\d\S*", "", DATE.sub("", title)).split()[-TITLE_WORDS:])


def _tariffs_joined(names: pd.Series, instants: NDArray[Any], judged: NDArray[Any]) -> dict[str, str]:
    """Channels such as "import day" and "import night", which take turns, are one: "import"."""
    joined = {name: name for name in names.unique()}
    rows = pd.DataFrame({"name": names, "instant": instants})[judged].drop_duplicates()
    for _, own in rows.groupby(rows.name.str.partition(" ")[0]) if len(joined) > 2 else ():
        if not own.instant.duplicated().any():
            words = zip(*(name.split() for name in own.name.unique()), strict=False)
            shared = " ".join(each[0] for each in takewhile(lambda each: len(set(each)) == 1, words))
            joined |= dict.fromkeys(own.name.unique(), shared)
    return joined


def pick_channel(table: Table, names: pd.Series, wanted: list[str] | None) -> tuple[NDArray[Any], str]:
    """Marks the rows of the channel, and names it. A part of a name will do, if no other has it."""
    known = names.unique().tolist()
    choices = listed(f"'{name}'" for name in known)
    if not wanted and len(known) > 1:
        raise InputError(f"{table.path}: has several channels: set 'channel' to one of {choices}")
    chosen = []
    for each in wanted or known:
        found = [name for name in known if folded(name) == folded(each)]
        found = found or [name for name in known if folded(each) in folded(name)]
        if len(known) == 1 and _mentions(table, each):
            found = known
        if len(found) != 1:
            cure = (
                f"set 'channel' to one of {choices}"
                if len(known) > 1
                else "it has only one, so remove 'channel'"
            )
            raise InputError(
                f"{table.path}: has {'several channels like' if found else 'no channel'} '{each}': {cure}"
            )
        chosen += found
    return names.isin(chosen).to_numpy(), ", ".join(chosen)


def _mentions(table: Table, channel: str) -> bool:
    """A file with one channel may still say which it is."""
    words = [*table.cells.iloc[0], *map(table.name, table.cells.columns)]
    return folded(channel) in folded(" ".join(words))
