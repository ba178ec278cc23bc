"""What the terminal shows."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from gridtrial.core.cache import cache_dir

if TYPE_CHECKING:
    from gridtrial.results.run import Run

STYLES = {"stable": "green", "recovered": "cyan"}
UNWRAPPED = 200


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which means a failed run.


def _console(stderr: bool = False) -> Console:
    # Users' names are text, never markup.
    console = _Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = UNWRAPPED
    return console


def short(path: Path) -> str:
    return os.path.relpath(path) if path.absolute().is_relative_to(Path.cwd()) else str(path)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, float], None]]:
    console = _console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[at]}")
    with Progress(
        *columns, TimeRemainingColumn(), console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        first = not (cache_dir() / "kernels").exists()
        task = bar.add_task(
            title, total=None, at="starting (the first run compiles)" if first else "starting"
        )
        yield lambda time_s, end_s: bar.update(
            task, completed=time_s, total=end_s, at=f"{time_s:.0f} of {end_s:g} s"
        )


def show_run(run: "Run") -> None:
    from gridtrial.results.headlines import MEANINGS, cautions, headlines

    console, figures = _console(), headlines(run)
    outcome = figures.pop("Outcome")
    style = f"bold {STYLES.get(outcome, 'red' if run.outcome else '')}"
    console.print(
        Text.assemble(
            f"{run.name}, seed {run.manifest['seed']}: ",
            (outcome, style),
            f". {MEANINGS.get(outcome, '')}".rstrip(),
        )
    )
    figures |= {"Results": short(run.folder), "Report": short(run.report)}
    for name, value in figures.items():
        if value != "-":
            console.print(f"  {name:<20}{value}")
    for caution in cautions(run):
        console.print(f"Note: {caution}", style="yellow")


def show_comparison(runs: list["Run"]) -> None:
    from gridtrial.results.headlines import compared

    rows = compared(runs)
    table = Table(box=None, pad_edge=False)
    table.add_column("Run", no_wrap=True)
    for name in rows[0]:
        table.add_column(name.replace(" ", "\n", 1), justify="right", no_wrap=True)
    for run, row in zip(runs, rows, strict=True):
        outcome, *rest = row.values()
        table.add_row(Text(run.folder.name), Text(outcome, STYLES.get(outcome, "red")), *rest)
    console = _console()
    console.width = UNWRAPPED  # A narrow terminal may wrap a line, but must not cut a number short.
    console.print(table)
    console.print()
    for run in runs:
        console.print(f"Report: {short(run.report)}")
