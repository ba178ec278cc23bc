"""The SplitNN's search and predictions beside plain PyTorch, and the time of the reproduction."""

import time
from pathlib import Path

import numpy as np
import torch
import torch_peer
from measure import median, timed, watch_command

import gridtrial
from gridtrial.core.progress import silent
from gridtrial.core.seeds import stream
from gridtrial.ml.splitnn.design import draw, preset
from gridtrial.ml.splitnn.evaluation import attacked
from gridtrial.ml.splitnn.fitting import Fitting
from gridtrial.ml.splitnn.inference import activations_of, everyone, logits_of
from gridtrial.ml.splitnn.layout import Layout, load_samples
from gridtrial.ml.splitnn.search import search
from gridtrial.ml.tables import read_tables

RUNS, TRIALS, PEER_EPOCHS = 110, 30, 6
DESIGN = preset("binary", "resilient")


def rows():
    study = gridtrial.study("voltwatt-dataset", set={"sample.count": RUNS})
    fitting = Fitting(load_samples(read_tables(study.folder), Layout("binary")), "binary", seed=1)
    yield from _prediction(fitting)
    yield _search(fitting)


def _search(fitting):
    """Ours gets more epochs until its best trial is as good as the peer's."""
    theirs, parts = [], [fitting.features[name] for name in ("training", "validation")]
    designs = [draw(DESIGN, stream(fitting.seed, f"trial/{number}")) for number in range(1, TRIALS + 1)]
    peer_s = timed(
        lambda: theirs.extend(torch_peer.train(*parts, 2, design, PEER_EPOCHS) for design in designs)
    )
    for epochs in range(PEER_EPOCHS + 2, 3 * PEER_EPOCHS):
        started = time.perf_counter()
        ours = search(fitting, DESIGN, TRIALS, epochs, Path(f"search-{epochs}"), silent)[1].validation_loss
        our_s = time.perf_counter() - started
        if min(ours) <= min(theirs):
            break
    our_text, peer_text = (
        f"{wall_s:.0f} s, loss {min(losses):.3f}" for wall_s, losses in ((our_s, ours), (peer_s, theirs))
    )
    return "SplitNN, random search", our_text, f"PyTorch {peer_text}", peer_s / our_s, 2


def _prediction(fitting):
    network, data = fitting.fit(DESIGN, 1, lambda _: None).network, fitting.features["training"]
    peer = torch_peer.SplitNN([own.shape[1] for own in data.values], 2, DESIGN).eval()
    lone = [[torch.from_numpy(own[None, row : row + 1]) for own in data.values] for row in range(1000)]

    @torch.inference_mode()
    def ours_one_by_one():
        states, arrived = [None] * 3, torch.ones(3, 1, dtype=bool)
        for features in lone:
            sent, states = network.activations(features, states)
            network.centre.forward(torch.stack(sent), arrived)

    @torch.no_grad()
    def theirs(batches):
        states = [None] * 3
        for features in batches:
            states = peer(features, states)[1]

    def ours(samples, replayed=()):
        sent = activations_of(network, samples)
        received = (
            attacked(sent, "replay", replayed, stream(1, "replay")) if replayed else (sent, everyone(sent))
        )
        logits_of(network, *received)

    def row(name, our_work, their_work, count, target=2):
        our_us, peer_us = (
            1e6 * median(lambda work=work: timed(work), 9) / count for work in (our_work, their_work)
        )
        return (
            f"SplitNN, {name}",
            f"{our_us:.3g} µs a sample",
            f"PyTorch {peer_us:.3g} µs",
            peer_us / our_us,
            target,
        )

    yield row("one sample", ours_one_by_one, lambda: theirs(lone), len(lone))
    for runs in (7, 70):
        samples = data.of_groups(np.unique(data.groups)[:runs])
        batch, count = [torch_peer.by_step(samples)[0]], len(samples.first)
        yield row(f"{count:,} samples", lambda s=samples: ours(s), lambda b=batch: theirs(b), count)
    yield row("the same, two clients replayed", lambda: ours(samples, (0, 1)), lambda: theirs(batch), count)


def reproduction_rows():
    for options, limit_s in ((["--quick"], 120), ([], 1200)):
        name = " ".join(["reproduce splitnn", *options])
        wall_s, samples = watch_command(*name.split(), "--out", f"splitnn-{limit_s}")
        yield f"`{name}`", f"{wall_s:.0f} s", f"limit {limit_s} s", limit_s / wall_s, 1
    peak_mb = max(map(sum, samples))
    yield "Its memory, workers included", f"{peak_mb:.0f} MB", "limit 2000 MB", 2000 / peak_mb, 1
