"""The program of one federate's process. `processes.py` starts it."""

import json
import os
import sys
import threading
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from gridtrial.core.lifeline import take_lifeline
from gridtrial.federates.base import CYBER, Steps, build_federate, roles
from gridtrial.federates.bindings import Core
from gridtrial.federates.lockstep import Member, Progress, describe
from gridtrial.federates.open_member import OpenMember
from gridtrial.federates.processes import CORE_TYPE
from gridtrial.federates.stall import post_sentinel
from gridtrial.scenarios.loading import Consent, load

REPORT_EVERY_S = 0.05


def _thread_ids() -> set[int]:
    return {thread.id for thread in psutil.Process().threads()}


class Child:
    def __init__(self, name: str) -> None:
        self.progress = Progress(name)
        self.member: Member | None = None
        self.core_threads: set[int] = set()
        self.changed, self.dismissed = threading.Event(), threading.Event()
        self.lifeline = take_lifeline()
        # Whatever a library prints must not mix with the reports.
        self.reports = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def join(self, folder: Path, core_options: str, consent: list[bool]) -> None:
        try:
            checked = load(folder / "scenario.yaml", consent=Consent(*consent))
            role = next(role for role in roles(checked.scenario) if role.name == self.progress.name)
            federate = build_federate(role.name, checked, folder)
            earlier_threads = _thread_ids()
            core = Core(CORE_TYPE, f"{role.name}-core", core_options)
            self.core_threads = _thread_ids() - earlier_threads
            kind: Any = OpenMember if checked.scenario.outside and role.name == CYBER else Member
            self.member = member = kind(role, federate, Steps(checked.scenario), core, self.changed)
            self.progress = member.progress
            if role.name == CYBER:  # Stuck in a plugin, it might never see that its parent has died.
                post_sentinel(checked)
            member.start()
        except BaseException as error:
            self.progress.failure = describe(error)

    def await_dismissal(self) -> None:
        self.lifeline.read()
        self.dismissed.set()
        self.changed.set()

    def report(self) -> None:
        if self.member and self.member.native_thread in self.core_threads:
            # One of the core's threads takes the turns. Another polls ZeroMQ without a pause.
            others = self.core_threads - {self.member.native_thread}
            self.progress.other_threads = [threading.get_native_id(), *others]
        with suppress(BrokenPipeError), open(self.reports, "w", closefd=False) as pipe:
            print(json.dumps(asdict(self.member.poll() if self.member else self.progress)), file=pipe)

    def serve(self, folder: Path) -> None:
        orders = json.loads(self.lifeline.readline())
        threading.Thread(target=self.await_dismissal, daemon=True).start()
        threading.Thread(target=self.join, args=(folder, *orders), daemon=True).start()
        while not self.dismissed.is_set():
            self.changed.clear()
            self.report()
            self.changed.wait(REPORT_EVERY_S)
        if self.member:
            self.member.close()
        self.report()


if __name__ == "__main__":
    Child(sys.argv[1]).serve(Path(sys.argv[2]))
    os._exit(0)  # An orderly end would wait for peers that may be dead.
