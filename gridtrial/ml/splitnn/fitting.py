"""From loaded samples to a model: the split, the scalers and training."""

import json
from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np

from gridtrial.ml.groups import Array, TooFewToSplit
from gridtrial.ml.splitnn.card import Card
from gridtrial.ml.splitnn.design import Design
from gridtrial.ml.splitnn.layout import Loaded, fingerprints
from gridtrial.ml.splitnn.model import Model
from gridtrial.ml.splitnn.recognition import Markers, seeds_seen
from gridtrial.ml.splitnn.training import Schedule, Trainer

OnEpoch = Callable[[Schedule], None]


def _parts(loaded: Loaded, seed: int) -> dict[str, Array]:
    """A recording with too few attacks to hold one out gives a model, but no test."""
    samples = loaded.samples
    try:
        return loaded.grouping.split(samples.groups, samples.classes, loaded.classes, seed)
    except TooFewToSplit:
        if loaded.split == "runs":
            raise
    every = np.unique(samples.groups)
    return {"validation": every, "test": every[:0], "training": every}


class Fitting:
    """One seed's split of the data, as features. The test part is for scoring alone."""

    def __init__(self, loaded: Loaded, task: str, seed: int) -> None:
        self.task, self.seed, self.classes = task, seed, loaded.classes
        self.parts = _parts(loaded, seed)
        self.scalers = loaded.samples.of_groups(self.parts["training"]).fit_scalers()
        self.features = {
            name: loaded.samples.of_groups(groups).scaled(self.scalers) for name, groups in self.parts.items()
        }
        self._markers = Markers.of(loaded, self.scalers, self.parts)
        prints = fingerprints(loaded.samples.values, loaded.samples.groups)
        seen = np.union1d(self.parts["training"], self.parts["validation"])
        self._about = {key: getattr(loaded, key) for key in ("label", "clients", "period_s", "split")}
        self._about["seen"] = sorted(prints[group] for group in seen)
        self._about["seen_seeds"] = seeds_seen(loaded, seen)

    def relabelled(self, loaded: Loaded, task: str) -> "Fitting":
        """For another task on the same rows. It shares the split and the features, which use no label."""
        other = copy(self)
        other.task, other.classes, other._about = task, loaded.classes, self._about | {"label": loaded.label}
        other.features = {
            name: replace(
                self.features[name], classes=loaded.samples.classes[np.isin(loaded.samples.groups, groups)]
            )
            for name, groups in self.parts.items()
        }
        return other

    def trainer(self, design: Design) -> Trainer:
        return Trainer(
            self.features["training"], self.features["validation"], len(self.classes), design, self.seed
        )

    def fit(self, design: Design, epochs: int, on_epoch: OnEpoch, trainer: Trainer | None = None) -> Model:
        """With a `trainer` of this design, it goes on from where that is."""
        trainer = trainer or self.trainer(design)
        network, schedule = trainer.fit(epochs, on_epoch), trainer.schedule
        training = {
            "seed": self.seed,
            "validation_loss": schedule.best_loss,
            "epochs": len(schedule.history),
            "groups": {name: len(groups) for name, groups in self.parts.items()},
            "history": list(schedule.history),
        }
        about = self._about | {
            "task": self.task,
            "classes": self.classes,
            "design": design,
            "training": training,
        }
        return Model(Card.model_validate(about), self.scalers, network, self._markers)

    def fingerprint(self) -> bytes:
        """Of all that a model's training depends on, besides its design."""
        labels = np.concatenate([self.features[name].classes for name in ("training", "validation")])
        return json.dumps([self._about, self.task, self.classes, self.seed]).encode() + bytes(labels)
