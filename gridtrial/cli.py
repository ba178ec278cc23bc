"""The command line: arguments in, one call, a readable result out."""

import argparse
import atexit
import gc
import json
import os
import signal
import sys
from collections.abc import Sequence

import gridtrial
from gridtrial.core.errors import GridtrialError, InputError

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130
MAX_PROBLEMS = 100


def _run(arguments: argparse.Namespace) -> None:
    from gridtrial import console

    options = {key: getattr(arguments, key) for key in ("out", "seed", "set", "processes", "overwrite")}
    with console.progress_bar(arguments.scenario) as progress:
        run = gridtrial.run(arguments.scenario, progress=progress, **options)
    console.show_run(run)


def _list(arguments: argparse.Namespace) -> None:
    for name, description in gridtrial.list_scenarios().items():
        print(f"{name:<19}{description}")


def _init(arguments: argparse.Namespace) -> None:
    path = gridtrial.init(arguments.name, base=arguments.base)
    print(f"Wrote {path}. Edit it, and give it to `gridtrial run`.")


def _check(arguments: argparse.Namespace) -> None:
    scenario = gridtrial.check(arguments.scenario, set=arguments.set)
    events = ", ".join(scenario.events) or "none"
    print(f"{arguments.scenario} is valid: {scenario.duration:g} s, with events: {events}")


def _schema(arguments: argparse.Namespace) -> None:
    print(json.dumps(gridtrial.schema(), indent=2))


def _report(arguments: argparse.Namespace) -> None:
    from gridtrial import console

    runs = gridtrial.report(*arguments.folders, out=arguments.out)
    if len(runs) == 1:
        console.show_run(runs[0])
    else:
        console.show_comparison(runs)
    if arguments.out:
        print(f"Comparison: {arguments.out}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gridtrial", description="A testbed for cyber-physical power grid studies."
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(
        name: str, action: object, about: str, takes_scenario: bool = False
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=about, description=about)
        sub.set_defaults(action=action)
        if takes_scenario:
            sub.add_argument("scenario", metavar="SCENARIO", help="a file, or a name from `gridtrial list`")
            sub.add_argument(
                "--set", action="append", default=[], metavar="KEY=VALUE", help="such as events.trip.at=2"
            )
        return sub

    run = command("run", _run, "run a scenario", takes_scenario=True)
    run.add_argument("--out", metavar="DIR", help="the run folder (default: a new one under runs/)")
    run.add_argument("--seed", metavar="N", type=int, help="instead of the scenario's seed")
    run.add_argument("--processes", action="store_true", help="give each federate a process, over ZeroMQ")
    run.add_argument("--overwrite", action="store_true", help="replace the run that is in the folder")
    command("list", _list, "list the bundled scenarios")
    init = command("init", _init, "write a scenario file to edit")
    init.add_argument("name", metavar="NAME", help="writes NAME.yaml")
    init.add_argument(
        "--base", metavar="BUNDLED", help="what to copy (default: NAME if bundled, else sps-firewall)"
    )
    command("check", _check, "list a scenario's problems without running it", takes_scenario=True)
    command("schema", _schema, "print the JSON Schema of scenario files")
    report = command("report", _report, "summarise or compare runs, and write their reports again")
    report.add_argument("folders", metavar="DIR", nargs="+", help="run folders")
    report.add_argument("--out", metavar="FILE", help="also write a page that compares them")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    if arguments.version:
        print(f"gridtrial {gridtrial.__version__}")
        return 0
    if "action" not in arguments:
        parser.print_help()
        return BAD_INPUT
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    # The libraries make many objects that live to the end. Collecting them is a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        arguments.action(arguments)
        sys.stdout.flush()
    except InputError as error:
        more = (
            [f"... and {len(error.problems) - MAX_PROBLEMS} more"]
            if len(error.problems) > MAX_PROBLEMS
            else []
        )
        return _fail("\n".join([*error.problems[:MAX_PROBLEMS], *more]), BAD_INPUT)
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (GridtrialError, OSError) as error:
        return _fail(f"Error: {error}", FAILED)
    except KeyboardInterrupt as interruption:
        return _fail(str(interruption) or "Interrupted.", INTERRUPTED)
    return 0


def _fail(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status
