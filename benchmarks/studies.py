"""A study's throughput beside ANDES, how it scales, and its memory and the export's."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import andes_peer
from measure import quiet, run_command, watch_command

from gridtrial.grid.transmission.loading import case_files

RUNS, PEER_RUNS, CORES = 1000, 40, 2
STUDY = """
scenario: sps-firewall
set: {duration: 30, events.flood.at: 1, events.trip.at: 3}
sample: {count: 1000, keys: {events.firewall.delay: {from: 0 s, to: 1 s}}}
"""


def andes_study(job, setting):
    """The time for all the runs, scaled up from a sample. Starting the processes is not counted."""
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        workers = [pool.submit(job.repeated_s, setting, PEER_RUNS // CORES) for _ in range(CORES)]
        return max(worker.result() for worker in workers) * RUNS / PEER_RUNS


def rows():
    Path("study.yaml").write_text(STUDY)

    def study(name, count, workers=CORES, keep="summary"):
        changes = ["--set", f"sample.count={count}", "--set", f"keep={keep}"]
        return watch_command("study", "study.yaml", "--out", name, "--workers", workers, *changes)

    study("warm", 2)
    few = study("few", RUNS // 10)[1]
    job = andes_peer.Job(case_files("wscc9", None), andes_peer.trip_and_shed(trip_s=3, shed_s=3.9), 30)
    with quiet():
        choice = job.best(andes_peer.NINE_BUS)
    # Before and after, since a shared machine's speed drifts.
    before_s = andes_study(job, choice.setting)
    our_s, many = study("many", RUNS)
    after_s = andes_study(job, choice.setting)
    peer_s = (before_s + after_s) / 2
    yield "Study of 1,000 runs", f"{our_s:.0f} s", f"ANDES {choice.beside(peer_s)}", peer_s / our_s, 15
    alone_s = study("alone", RUNS, workers=1)[0]
    yield "The same, two workers", f"{our_s:.0f} s", f"one worker {alone_s:.0f} s", alone_s / our_s, 1.7
    for name, part in (("driver", slice(1)), ("worker", slice(1, None))):
        few_mb, many_mb = (max(max(sample[part], default=0) for sample in samples) for samples in (few, many))
        yield (
            f"Its {name}'s memory",
            f"{many_mb:.0f} MB",
            f"100 runs: {few_mb:.0f} MB",
            few_mb / many_mb,
            1 / 1.2,
        )

    peaks_mb = []
    for count in (30, 300):
        study(f"kept-{count}", count, keep="dataset")
        peaks_mb.append(run_command("export", f"kept-{count}", "--out", f"export-{count}")[1])
    yield (
        "Memory, export of 300 runs",
        f"{peaks_mb[1]:.0f} MB",
        f"30 runs: {peaks_mb[0]:.0f} MB",
        peaks_mb[0] / peaks_mb[1],
        1 / 1.2,
    )
