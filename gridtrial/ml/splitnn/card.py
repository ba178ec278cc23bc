"""A stored model's JSON file: what it expects, what it says, and how it was made. This needs no torch."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from gridtrial.core.cache import PACKAGE
from gridtrial.core.errors import InputError, suggest
from gridtrial.core.files import read_limited
from gridtrial.core.settings import Settings
from gridtrial.ml.splitnn.design import Design

FORMAT_VERSION = 1
CARD, WEIGHTS_SUFFIX = "model.json", ".safetensors"
BUNDLED = PACKAGE / "configs" / "models"
MAX_CARD_BYTES, MAX_WEIGHTS_BYTES = 20_000_000, 1_000_000_000
MAX_CLIENTS, MAX_COLUMNS, MAX_CLASSES = 256, 2000, 100
PERIOD_TOLERANCE = 0.05
NORMAL = "none"  # The class of rows with no attack.

Columns = Annotated[list[str], Field(min_length=1, max_length=MAX_COLUMNS)]


class Card(Settings):
    format_version: int = FORMAT_VERSION
    kind: Literal["splitnn"] = "splitnn"
    task: Literal["binary", "location", "type"]
    label: str
    classes: Annotated[list[str], Field(min_length=2, max_length=MAX_CLASSES)]
    clients: Annotated[dict[str, Columns], Field(min_length=1, max_length=MAX_CLIENTS)]
    period_s: float | None = None
    """Between the rows that it was trained on."""
    design: Design
    split: Literal["runs", "days", "blocks"]
    seen: list[str]
    """The fingerprints of the groups that it was trained and validated on."""
    training: dict[str, Any]
    weights_sha256: str = ""

    def period_problem(self, period_s: float | None) -> str | None:
        """A model with memory counts in rows, so it needs them as far apart as it knows them."""
        if not self.design.memory or abs((period_s or 0) - (self.period_s or 0)) <= PERIOD_TOLERANCE * (
            self.period_s or 0
        ):
            return None
        found = f"{period_s:g} s apart" if period_s else "no series in time (name their times with --time)"
        return f"the model was trained on rows {self.period_s:g} s apart, and these are {found}"


def bundled_models() -> list[str]:
    return sorted(path.parent.name for path in BUNDLED.glob(f"*/{CARD}"))


def find_card(model: str | Path) -> Path:
    """Takes a bundled name, a model's folder or its JSON file."""
    path = BUNDLED / model if model in bundled_models() else Path(model)
    if not path.exists():
        raise InputError(
            f"'{model}' is neither a folder nor a bundled model: {suggest(model, bundled_models())}"
        )
    return path / CARD if path.is_dir() else path.with_suffix(".json")


def read_model_files(model: str | Path) -> tuple[Card, bytes]:
    """The card, and the weights that it vouches for."""
    path = find_card(model)
    try:
        data = json.loads(read_limited(path, MAX_CARD_BYTES))
        if (found := data["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{path}: has format {found}, and this release reads up to {FORMAT_VERSION}: upgrade"
            )
        card = Card.model_validate(data)
    except ValidationError as failure:
        error = failure.errors()[0]
        raise InputError(f"{path}: is damaged: {'.'.join(map(str, error['loc']))}: {error['msg']}") from None
    except (ValueError, TypeError, KeyError, RecursionError):
        raise InputError(f"{path}: is damaged, or is no model's JSON file") from None
    weights = read_limited(path.with_suffix(WEIGHTS_SUFFIX), MAX_WEIGHTS_BYTES)
    if hashlib.sha256(weights).hexdigest() != card.weights_sha256:
        raise InputError(
            f"{path.with_suffix(WEIGHTS_SUFFIX)}: is damaged: its hash is not the one in {path.name}"
        )
    return card, weights
