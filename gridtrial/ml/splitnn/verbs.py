"""`train` and `evaluate`."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridtrial.core.errors import InputError, listed
from gridtrial.core.files import claim_folder
from gridtrial.core.progress import OnProgress
from gridtrial.core.spreadsheets import write_csv
from gridtrial.ml.parallel import one_thread_each, side_by_side
from gridtrial.ml.splitnn import charts
from gridtrial.ml.splitnn.adversary import PAPER_ATTACKS, UNSEEN_ATTACKS
from gridtrial.ml.splitnn.design import Design
from gridtrial.ml.splitnn.evaluation import score_cases
from gridtrial.ml.splitnn.fitting import Fitting
from gridtrial.ml.splitnn.layout import Loaded
from gridtrial.ml.splitnn.model import Model
from gridtrial.ml.splitnn.search import STAMP, search
from gridtrial.ml.stored import CARD
from gridtrial.results.report.render import render

SEARCH, SCORES = "search", "scores.csv"
SEARCH_TABLE = "search.csv"


def train(
    loaded: Loaded,
    task: str,
    design: Design,
    out: Path,
    trials: int,
    epochs: int,
    seed: int,
    overwrite: bool,
    on_progress: OnProgress,
) -> Model:
    resumes = bool(trials) and (out / SEARCH / STAMP).exists()
    claim_folder(out, (CARD, f"{SEARCH}/{STAMP}"), "a model", overwrite or resumes)
    if loaded.period_s is None:  # Rows without times have no order to remember.
        design = design.model_copy(update={"memory": 0})
    if not design.memory:
        loaded = loaded._replace(samples=replace(loaded.samples, first=np.ones_like(loaded.samples.first)))
    with one_thread_each():
        fitting = Fitting(loaded, task, seed)
    if overwrite and (out / SEARCH / STAMP).exists():
        shutil.rmtree(out / SEARCH)
        (out / SEARCH_TABLE).unlink(missing_ok=True)
    if trials:
        model, table = search(fitting, design, trials, epochs, out / SEARCH, on_progress)
        write_csv(table, out / SEARCH_TABLE)
    else:
        numbers = count(1)

        def job(check: Callable[[], None]) -> Model:
            def on_epoch(schedule: Any) -> None:
                check()
                on_progress(
                    next(numbers), epochs, f"epochs at most, validation loss {schedule.best_loss:.4f}"
                )

            return fitting.fit(design, epochs, on_epoch)

        (model,) = side_by_side([job])
    test = score_cases(model, fitting.features["test"], seed, attacks=()).iloc[0]
    model.card.training["test"] = {key: test[key] for key in ("accuracy", "precision", "f1", "confusion")}
    model.save(out)
    return model


def evaluate(
    model: Model, loaded: Loaded, attacks: Sequence[str], seed: int, out: Path | None, overwrite: bool
) -> pd.DataFrame:
    if out:
        claim_folder(out, [SCORES], "an evaluation", overwrite)
    prints, seen = loaded.fingerprints(), set(model.card.seen)
    unseen = [group for group, each in enumerate(prints) if each not in seen]
    if not unseen:
        raise InputError(f"the model was trained on all these {loaded.split}: give it others to be tested on")
    samples = loaded.samples.of_groups(np.array(unseen))
    if len(present := np.unique(samples.classes[samples.classes >= 0])) < 2:
        names = listed(model.card.classes[each] for each in present) or "no class"
        raise InputError(
            f"a balanced test needs two classes or more, and '{loaded.label}' has only {names} here"
        )
    with one_thread_each():
        scores = score_cases(model, samples.scaled(model.scalers), seed, attacks, freshness=True)
    left_out = (
        f" The other {len(prints) - len(unseen)} were in its training." if len(unseen) < len(prints) else ""
    )
    rows = int(np.sum(scores.confusion[0]))
    scores.attrs["about"] = (
        f"Tested on {rows:,} rows, alike in number for each of {len(present)} classes, "
        f"from {len(unseen)} {loaded.split}.{left_out}"
    )
    if out:
        write_csv(scores, out / SCORES)
        _write_report(model, scores, out)
    return scores


def _write_report(model: Model, scores: pd.DataFrame, out: Path) -> None:
    figures = {}
    for name, attacks in (("paper", PAPER_ATTACKS), ("unseen", UNSEEN_ATTACKS)):
        panels = {
            charts.ATTACK_NAMES[attack]: [
                charts.bars(series, scores, attack, "accuracy", fresh)
                for series, fresh in ((model.card.design.pooling, False), ("with freshness", True))
            ]
            for attack in attacks
            if (scores.attack == attack).any()
        }
        figures[name] = charts.by_case(panels, "accuracy") if panels else None
    rows = scores[~scores.freshness].to_dict("records")
    values = {"card": model.card, "about": scores.attrs["about"], "rows": rows, "names": charts.ATTACK_NAMES}
    render(out / "report.html", "evaluation.html", figures, title="SplitNN under attack", **values)
