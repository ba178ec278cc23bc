"""The consent that users' code needs, and the problems that loading it shows."""

from gridtrial.core.errors import InputError
from gridtrial.core.user_code import UsersCode
from gridtrial.scenarios.feeder_checks import Problems
from gridtrial.scenarios.model import Scenario


def check_code(scenario: Scenario, allowed: bool) -> Problems:
    for section in ("devices", "events"):
        for name, part in getattr(scenario, section).items():
            if isinstance(part, UsersCode) and not allowed:
                yield (
                    (section, name),
                    f"this runs the Python code of {part.code or part.name}: if you trust it, "
                    "pass --allow-code",
                )
            elif isinstance(part, UsersCode):
                try:
                    part.make()
                except InputError as error:
                    for keys, _, message in (problem.partition(": ") for problem in error.problems):
                        yield (section, name, *keys.split(".")), message
