"""The random search. Every trial gets a few epochs, and the most promising get the rest."""

import hashlib
import json
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

import pandas as pd

from gridtrial.core.errors import InputError
from gridtrial.core.files import replacing
from gridtrial.core.progress import OnProgress
from gridtrial.core.seeds import stream
from gridtrial.ml.parallel import side_by_side
from gridtrial.ml.splitnn.design import SEARCHED, Design, draw
from gridtrial.ml.splitnn.fitting import Fitting
from gridtrial.ml.splitnn.model import Model
from gridtrial.ml.splitnn.training import Trainer

STAMP = "search.json"
CUT, MOST_FIRST_EPOCHS = 3, 15  # A third of the epochs decide which third of the trials go on.


def search(
    fitting: Fitting, base: Design, trials: int, epochs: int, folder: Path, on_progress: OnProgress
) -> tuple[Model, pd.DataFrame]:
    """The model with the least validation loss, and all the trials. What is in `folder` is not repeated."""
    _claim(folder, fitting.fingerprint() + json.dumps([base.pooling, base.memory, epochs]).encode())
    designs = {number: draw(base, stream(fitting.seed, f"trial/{number}")) for number in range(1, trials + 1)}
    trainers: dict[int, Trainer] = {}
    first_epochs, going_on, done = min(-(-epochs // CUT), MOST_FIRST_EPOCHS), -(-trials // CUT), count(1)

    def train(number: int, stage: str, until: int, check: Callable[[], None]) -> Model:
        path = folder / f"{stage}-{number}"
        try:
            model = Model.open(path)
        except InputError:  # It has not been run, or was cut off while it was being stored.
            trainers[number] = trainers.get(number) or fitting.trainer(designs[number])
            model = fitting.fit(designs[number], until, lambda _: check(), trainers[number])
            model.save(path)
        on_progress(next(done), trials + going_on, "trials and finalists")
        return model

    def stage(numbers: list[int], name: str, until: int) -> dict[int, Model]:
        return dict(
            zip(
                numbers,
                side_by_side([partial(train, number, name, until) for number in numbers]),
                strict=True,
            )
        )

    def loss(number: int) -> float:
        return float(models[number].card.training["validation_loss"])

    models = stage(list(designs), "trial", first_epochs)
    models |= stage(sorted(designs, key=loss)[:going_on], "finalist", epochs)
    rows = [
        {"trial": number}
        | design.model_dump(include=set(SEARCHED))
        | {"epochs": models[number].card.training["epochs"], "validation_loss": loss(number)}
        for number, design in designs.items()
    ]
    return models[min(designs, key=loss)], pd.DataFrame(rows)


def _claim(folder: Path, given: bytes) -> None:
    path, stamp = folder / STAMP, json.dumps({"sha256": hashlib.sha256(given).hexdigest()})
    if path.exists() and path.read_text(errors="replace") != stamp:
        raise InputError(
            f"{folder} holds a search of other data or settings: choose another folder, or pass --overwrite"
        )
    with replacing(path) as draft:
        draft.write_text(stamp)
