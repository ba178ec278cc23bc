"""Trains and scores every model of the reproduction."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd

from gridtrial.core.progress import OnProgress
from gridtrial.core.seeds import stream
from gridtrial.ml.parallel import Job, one_thread_each, side_by_side
from gridtrial.ml.splitnn import baselines
from gridtrial.ml.splitnn.adversary import PAPER_ATTACKS, UNSEEN_ATTACKS
from gridtrial.ml.splitnn.design import TASKS, preset
from gridtrial.ml.splitnn.evaluation import rows_to_score, score_cases
from gridtrial.ml.splitnn.fitting import Fitting
from gridtrial.ml.splitnn.layout import Layout, Loaded, load_samples
from gridtrial.ml.splitnn.model import Model
from gridtrial.ml.tables import read_tables
from gridtrial.reproductions.splitnn.ablation import ABLATION, fit_ablation
from gridtrial.results.labels import PARAMETERS
from gridtrial.results.sources import runs_in

POOLINGS = ("avg", "max", "resilient")
ATTACKED = ("resilient", ABLATION, "max", "avg")  # The slowest to train go first.
BASELINES = {"centralized": baselines.centralized, "residual_rule": baselines.residual_rule}
SHUFFLED_EPOCHS = 5  # With nothing to learn, the validation loss is least at the start.
ATTACK_LABELS = [f"label_{key}" for key in ("type", "location", "signal", *PARAMETERS)]


class Experiment:
    """A seed decides the split of the runs, the first weights and the attacker's luck."""

    def __init__(self, seeds: int, epochs: int, models: Path, on_progress: OnProgress) -> None:
        self.cases: list[pd.DataFrame] = []
        """For each model, its scores in every case of every attack."""
        self.others: list[dict[str, Any]] = []
        """Clean scores: of the baselines, with shuffled labels, and with more noise."""
        self.classes: dict[str, list[str]] = {}
        self.attacks_tested: list[int] = []
        """For each task and seed, how many different attacks the scored rows have."""
        self._seeds, self._epochs, self._models = range(1, seeds + 1), epochs, models
        self._scaling = Lock()  # Making features takes twice their size, so jobs take turns.
        self._resilient: dict[tuple[str, int], tuple[Model, Any]] = {}
        """By task and seed, the model and the runs of its test set."""
        numbers = count(1)
        total = len(TASKS) * (seeds * (len(ATTACKED) + 1) + 1)
        self._trained: Callable[[], None] = lambda: on_progress(next(numbers), total, "models")
        on_progress(0, total, "models")

    def compare(self, data: Path) -> None:
        tasks, attacks = _load(data), _attack_numbers(data)
        self.classes = {task: loaded.classes for task, loaded in tasks.items()}
        for seed in self._seeds:
            self._compare(tasks, attacks, seed)

    def repeat_with_noise(self, data: Path) -> None:
        """`data` has the runs that `compare` had, in the same order, with noisier sensors."""
        tasks = _load(data)
        side_by_side([partial(self._noisy, tasks, task, seed) for seed in self._seeds for task in TASKS])

    def _compare(self, tasks: dict[str, Loaded], attacks: Any, seed: int) -> None:
        with one_thread_each():
            first = Fitting(tasks["location"], "location", seed)
        fittings = [first.relabelled(loaded, task) for task, loaded in tasks.items()]
        for fitting in fittings:
            in_test = attacks[np.isin(tasks[fitting.task].samples.groups, fitting.parts["test"])]
            scored = in_test[rows_to_score(fitting.features["test"], seed)]
            self.attacks_tested.append(len(np.unique(scored[scored >= 0])))
        jobs: list[Job[None]] = [
            partial(self._attack, each, pooling) for pooling in ATTACKED for each in fittings
        ]
        for task, loaded in tasks.items() if seed == 1 else ():
            jobs.append(
                partial(
                    self._clean,
                    first.relabelled(_shuffled(loaded, seed), task),
                    "shuffled_labels",
                    SHUFFLED_EPOCHS,
                )
            )
        side_by_side(jobs + [partial(self._baseline, each, name) for name in BASELINES for each in fittings])

    def _attack(self, fitting: Fitting, pooling: str, check: Callable[[], None]) -> None:
        if pooling == ABLATION:
            model = fit_ablation(fitting, self._epochs, lambda _: check())
        else:
            model = fitting.fit(preset(fitting.task, pooling), self._epochs, lambda _: check())
        if pooling == "resilient":
            self._resilient[fitting.task, fitting.seed] = model, fitting.parts["test"]
        model.save(self._models / f"{fitting.task}-{pooling}-{fitting.seed}")
        scores = score_cases(
            model, fitting.features["test"], fitting.seed, PAPER_ATTACKS + UNSEEN_ATTACKS, freshness=True
        )
        self.cases.append(scores.assign(task=fitting.task, pooling=pooling, seed=fitting.seed))
        self._trained()

    def _noisy(self, tasks: dict[str, Loaded], task: str, seed: int, check: Callable[[], None]) -> None:
        with self._scaling:
            self._not_retrained(tasks[task], task, seed)
            fitting = Fitting(tasks[task], task, seed)
        self._clean(fitting, "high_noise", self._epochs, check)

    def _not_retrained(self, noisy: Loaded, task: str, seed: int) -> None:
        """The model that was trained at the usual noise, on noisier copies of its own test runs."""
        model, test_runs = self._resilient[task, seed]
        features = noisy.samples.of_groups(test_runs).scaled(model.scalers)
        self._note(task, seed, "high_noise_not_retrained", score_cases(model, features, seed, ()).iloc[0])

    def _clean(self, fitting: Fitting, name: str, epochs: int, check: Callable[[], None]) -> None:
        model = fitting.fit(preset(fitting.task, "resilient"), epochs, lambda _: check())
        scores = score_cases(model, fitting.features["test"], fitting.seed, ()).iloc[0]
        self._note(fitting.task, fitting.seed, name, scores)
        self._trained()

    def _baseline(self, fitting: Fitting, name: str, check: Callable[[], None]) -> None:
        self._note(fitting.task, fitting.seed, name, BASELINES[name](fitting))

    def _note(self, task: str, seed: int, name: str, scores: Any) -> None:
        about = {"task": task, "model": name, "seed": seed}
        self.others.append(about | {key: scores[key] for key in ("accuracy", "precision", "f1")})


def _load(data: Path) -> dict[str, Loaded]:
    """The tasks share one copy of the readings."""
    tasks: dict[str, Loaded] = {}
    for task in TASKS:
        loaded = load_samples(read_tables(data), Layout(task))
        values = next(iter(tasks.values()), loaded).samples.values
        tasks[task] = loaded._replace(samples=replace(loaded.samples, values=values))
    return tasks


def _shuffled(loaded: Loaded, seed: int) -> Loaded:
    """Each run gets another's labels. Unlike shuffling rows, this would show a leak through time."""
    by_run = loaded.samples.classes.reshape(loaded.samples.groups[-1] + 1, -1)
    order = stream(seed, "shuffled labels").permutation(len(by_run))
    classes = by_run[np.roll(order, 1)[np.argsort(order)]].ravel()
    return loaded._replace(samples=replace(loaded.samples, classes=classes))


def _attack_numbers(data: Path) -> Any:
    """For each row, a number for its attack's type, area, signal and parameters, or -1."""
    labels = pd.concat([run.table("dataset", ATTACK_LABELS).to_pandas() for run in runs_in(data)])
    numbers = labels.groupby(ATTACK_LABELS, dropna=False).ngroup().to_numpy()
    return np.where(labels.label_type.isin(["none", "several"]), -1, numbers)
