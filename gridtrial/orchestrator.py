"""From a checked scenario to a run folder: starts the federation, watches it and cleans up after it."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gridtrial.core.errors import Interrupted, RunError, SimulationError
from gridtrial.core.pages import REPORT
from gridtrial.federates.base import Steps
from gridtrial.federates.in_process import InProcess
from gridtrial.federates.lockstep import describe
from gridtrial.federates.watchdog import Federation, raise_failure, watch
from gridtrial.grid.feeder.environment import safe_in_threads
from gridtrial.results.folder import LIVE, PCAP, ClaimedFolder, RunFolder
from gridtrial.results.report.page import write_report
from gridtrial.results.run import Run
from gridtrial.scenarios.counterfactual import without_responses
from gridtrial.scenarios.loading import Checked
from gridtrial.scenarios.writing import resolved


def execute(
    checked: Checked,
    out: Path | None,
    overwrite: bool = False,
    processes: bool = False,
    on_progress: Callable[[float], None] = lambda time_s: None,
    tables: bool = True,
    report: bool = True,
    on_live: Callable[[dict[str, Any]], None] = lambda served: None,
    scratch: bool = False,
) -> Run:
    """`on_progress` gets the simulated time. A run that does not complete still leaves a sealed folder.

    A caller that gives a temporary folder of its own says so with `scratch`, and may do without `tables`.
    """
    scenario = checked.scenario
    # The results are the same either way.
    processes = processes or bool(scenario.outside or (scenario.feeder and not safe_in_threads()))
    scenario_yaml, inputs = resolved(checked)  # Read first: they may lie in the folder that is overwritten.
    optional = {REPORT: report, PCAP: scenario.record.pcap is not None, LIVE: checked.consent.live}
    names = [*inputs, *(name for name, wanted in optional.items() if wanted)]
    folder = RunFolder(out) if scratch and out else ClaimedFolder.claim(out, checked.name, overwrite, names)
    summary: dict[str, Any] = {}
    status, cause, failure = "complete", None, None
    try:
        about = {
            "description": scenario.description,
            "duration_s": scenario.duration,
            "processes": processes,
            "live": checked.consent.live,
        }
        folder.begin(scenario_yaml, inputs, name=checked.name, seed=scenario.seed, **about)
        summary = _simulate(
            checked,
            folder.path,
            processes,
            _announcing(on_progress, on_live, folder.path) if checked.consent.live else on_progress,
        )
        if "violation_minutes" in summary and (twin := without_responses(checked)):
            minutes = _summary_of(twin, processes, on_progress)["violation_minutes"]
            summary["violation_minutes_avoided"] = minutes - summary["violation_minutes"]
    except KeyboardInterrupt:
        status, cause = "interrupted", "it was interrupted"
    except Exception as error:
        status, cause, failure = "failed", describe(error), error

    try:
        folder.seal(status, cause, summary, tables)
        run = Run(folder.path)
        if report:
            write_report(run)
    except OSError as error:
        raise RunError(cause or f"the results cannot be written: {describe(error)}", folder.path) from error
    if status == "interrupted":
        raise Interrupted(folder.path)
    if cause:
        raise RunError(cause, folder.path) from failure
    return run


def _announcing(
    on_progress: Callable[[float], None], on_live: Callable[[dict[str, Any]], None], folder: Path
) -> Callable[[float], None]:
    """There is no progress until every federate has started, and so until the ports are open."""
    announce = cache(lambda: on_live(json.loads((folder / LIVE).read_bytes())))

    def tell(time_s: float) -> None:
        announce()
        on_progress(time_s)

    return tell


def _summary_of(checked: Checked, processes: bool, on_progress: Callable[[float], None]) -> dict[str, Any]:
    with TemporaryDirectory(prefix="gridtrial-") as scratch:
        try:
            return execute(
                checked,
                Path(scratch),
                False,
                processes,
                on_progress,
                tables=False,
                report=False,
                scratch=True,
            ).summary
        except RunError as error:
            raise SimulationError(f"in its repeat without the responses to alarms, {error.cause}") from None


def _simulate(
    checked: Checked, folder: Path, processes: bool, on_progress: Callable[[float], None]
) -> dict[str, Any]:
    federation: Federation
    if processes:
        from gridtrial.federates.processes import Processes

        federation = Processes(checked, folder)
    else:
        federation = InProcess(checked, folder)
    steps = Steps(checked.scenario)
    try:
        federation.start()
        outside = checked.scenario.outside
        summary = watch(
            federation, steps, checked.scenario.stall_timeout, on_progress, outside.wait if outside else None
        )
    finally:
        federation.close()
    raise_failure(federation.poll(), steps)  # The last rows may not have been written.
    return summary
