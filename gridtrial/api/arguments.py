"""Checks of the verbs' arguments. They are named as on the command line."""

from collections.abc import Collection

from gridtrial.core.errors import InputError, suggest


def choose(option: str, value: str | None, choices: Collection[str]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{option} {value}: {suggest(value, choices)}")


def within(option: str, value: float, least: int, most: int) -> None:
    if not least <= value <= most:
        raise InputError(f"{option} {value}: give {least} to {most:,}")
