"""A trained SplitNN with its clients' scalers: storing it, opening it, and its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from safetensors import SafetensorError

from gridtrial.core.errors import InputError
from gridtrial.ml.splitnn.card import Card, read_model_files
from gridtrial.ml.splitnn.inference import activations_of, everyone, logits_of
from gridtrial.ml.splitnn.layout import Layout, Loaded, load_samples
from gridtrial.ml.splitnn.network import SplitNN
from gridtrial.ml.splitnn.recognition import Markers
from gridtrial.ml.splitnn.scaling import Scaler
from gridtrial.ml.stored import misfit, write_stored
from gridtrial.ml.tables import Data, read_tables


@dataclass
class Model:
    card: Card
    scalers: Sequence[Scaler]
    network: SplitNN
    markers: Markers | None
    """None for a model of format 1."""

    def __repr__(self) -> str:
        card = self.card
        verdict = ", no better than chance" if card.training.get("test", {}).get("at_chance") else ""
        return f"<Model for {card.task}, {card.design.pooling} pooling of {', '.join(card.clients)}{verdict}>"

    @classmethod
    def open(cls, model: str | Path) -> "Model":
        card, weights = read_model_files(model)
        try:
            tensors = safetensors.torch.load(weights)
            if not all(tensor.isfinite().all() for tensor in tensors.values()):
                raise ValueError
            scalers = [
                Scaler(*(tensors.pop(f"scalers.{number}.{part}").numpy() for part in Scaler._fields))
                for number in range(len(card.clients))
            ]
            markers = None
            if card.format_version > 1:
                markers = Markers(*(tensors.pop(f"markers.{part}").numpy() for part in Markers._fields))
                markers.check()
            rows = [np.zeros((1, len(columns))) for columns in card.clients.values()]
            sizes = [
                each.features(row, np.ones(1, bool)).shape[1] for each, row in zip(scalers, rows, strict=True)
            ]
            # Checked first, so that a card cannot ask for far more memory than its weights take.
            if card.design.least_weights(len(sizes)) > sum(tensor.numel() for tensor in tensors.values()):
                raise ValueError
            network = SplitNN(sizes, len(card.classes), card.design, seed=0)
            network.load_state_dict(tensors)
        except (SafetensorError, KeyError, ValueError, RuntimeError, TypeError):
            raise misfit(model) from None
        return cls(card, scalers, network, markers)

    def save(self, folder: str | Path) -> None:
        arrays = {
            f"scalers.{number}.{part}": values
            for number, scaler in enumerate(self.scalers)
            for part, values in scaler._asdict().items()
        }
        if self.markers:
            arrays |= {f"markers.{part}": values for part, values in self.markers._asdict().items()}
        tensors = self.network.state_dict() | {
            name: torch.from_numpy(np.ascontiguousarray(values)) for name, values in arrays.items()
        }
        write_stored(folder, self.card, safetensors.torch.save(tensors))

    def read(
        self, data: Data, decimal: str | None = None, day_first: bool | None = None, **layout: Any
    ) -> Loaded:
        """Data with the columns that it expects, as features."""
        card = self.card
        own: dict[str, Any] = {
            "clients": card.clients,
            "label": card.label,
            "split": card.split,
            "classes": card.classes,
        }
        given = {key: value for key, value in layout.items() if value is not None}
        loaded = load_samples(
            read_tables(data, decimal, day_first),
            Layout(card.task, timed=card.design.memory > 0, **own | given),
        )
        if problem := card.period_problem(loaded.period_s):
            raise InputError(problem)
        return loaded

    def predict(self, data: Data, **layout: Any) -> pd.DataFrame:
        """For each row, in the order given: the `predicted` class, and each class's probability."""
        loaded = self.read(data, labelled=False, split="runs", **layout)
        sent = activations_of(self.network, loaded.samples.scaled(self.scalers))
        chances = logits_of(self.network, sent, everyone(sent)).softmax(1).numpy()[np.argsort(loaded.order)]
        columns = {f"p_{name}": chances[:, number] for number, name in enumerate(self.card.classes)}
        return pd.DataFrame({"predicted": np.array(self.card.classes)[chances.argmax(1)]} | columns)
