"""From loaded samples to a model: the split, the scalers, training, and the random search."""

import hashlib
import json
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gridtrial.core.errors import InputError
from gridtrial.core.files import replacing
from gridtrial.core.seeds import stream
from gridtrial.ml.parallel import side_by_side
from gridtrial.ml.splitnn.card import Card
from gridtrial.ml.splitnn.design import SEARCHED, Design, draw
from gridtrial.ml.splitnn.layout import Loaded
from gridtrial.ml.splitnn.model import Model
from gridtrial.ml.splitnn.samples import split_groups
from gridtrial.ml.splitnn.training import Schedule, Trainer

SEARCH_STAMP = "search.json"

OnEpoch = Callable[[Schedule], None]


class Fitting:
    """One seed's split of the data, as features. The test part is for scoring alone."""

    def __init__(self, loaded: Loaded, task: str, seed: int) -> None:
        self.task, self.seed, self.classes = task, seed, loaded.classes
        self.parts = split_groups(loaded.samples, loaded.classes, loaded.split, seed)
        self.scalers = loaded.samples.of_groups(self.parts["training"]).fit_scalers()
        self.features = {
            name: loaded.samples.of_groups(groups).scaled(self.scalers) for name, groups in self.parts.items()
        }
        prints = loaded.fingerprints()
        self._about = {key: getattr(loaded, key) for key in ("label", "clients", "period_s", "split")}
        self._about["seen"] = sorted(
            prints[group] for name in ("training", "validation") for group in self.parts[name]
        )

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

    def fit(self, design: Design, epochs: int, on_epoch: OnEpoch) -> Model:
        trainer = Trainer(
            self.features["training"], self.features["validation"], len(self.classes), design, self.seed
        )
        network, schedule = trainer.fit(epochs, on_epoch), trainer.schedule
        training = {
            "seed": self.seed,
            "validation_loss": schedule.best_loss,
            "epochs": len(schedule.history),
            "groups": {name: len(groups) for name, groups in self.parts.items()},
            "history": schedule.history,
        }
        about = self._about | {
            "task": self.task,
            "classes": self.classes,
            "design": design,
            "training": training,
        }
        return Model(Card.model_validate(about), self.scalers, network)

    def search(
        self, base: Design, trials: int, epochs: int, folder: Path, on_trial: Callable[[int], None]
    ) -> tuple[Model, pd.DataFrame]:
        """The model with the least validation loss, and all trials. Those in `folder` are not repeated."""
        self._claim(folder, base, epochs)
        done = []

        def trial(number: int, check: Callable[[], None]) -> Model:
            path = folder / f"trial-{number}"
            try:
                model = Model.open(path)
            except InputError:  # It has not been run, or was cut off while it was being stored.
                model = self.fit(draw(base, stream(self.seed, f"trial/{number}")), epochs, lambda _: check())
                model.save(path)
            done.append(number)
            on_trial(len(done))
            return model

        models = side_by_side([partial(trial, number) for number in range(1, trials + 1)])
        rows = [
            {"trial": number}
            | model.card.design.model_dump(include=set(SEARCHED))
            | {key: model.card.training[key] for key in ("epochs", "validation_loss")}
            for number, model in enumerate(models, start=1)
        ]
        return min(models, key=lambda model: model.card.training["validation_loss"]), pd.DataFrame(rows)

    def _claim(self, folder: Path, base: Design, epochs: int) -> None:
        labels = np.concatenate([self.features[name].classes for name in ("training", "validation")])
        given = [self._about, self.task, self.classes, self.seed, base.pooling, base.memory, epochs]
        stamp = json.dumps(
            {"sha256": hashlib.sha256(json.dumps(given).encode() + labels.tobytes()).hexdigest()}
        )
        path = folder / SEARCH_STAMP
        if path.exists() and path.read_text(errors="replace") != stamp:
            raise InputError(
                f"{folder} holds a search of other data or settings: choose another folder, "
                "or pass --overwrite"
            )
        with replacing(path) as draft:
            draft.write_text(stamp)
