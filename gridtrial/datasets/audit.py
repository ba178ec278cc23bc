"""Looks for what would make a data set too easy: rows in two splits, and one column that tells the label."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from gridtrial.core.errors import listed
from gridtrial.core.seeds import stream, stream_key
from gridtrial.datasets.plan import TEST, TRAIN, WHOLE, Plan
from gridtrial.ml.splits import BLOCKS

SAMPLED_ROWS = 12_000
GIVES_AWAY = 0.95  # Balanced accuracy.
LEAVES, TREES, SHOWN = 16, 30, 5
LARGEST = 1e30


class Audit:
    """It keeps a hash of each row, and a sample of the rows."""

    def __init__(self, plan: Plan, labels: Sequence[str], seed: int) -> None:
        self._plan, self._labels, self._seed, self._random = plan, list(labels), seed, stream(seed, "audit")
        self._hashes: dict[str, list[Any]] = {split: [] for split in plan.splits}
        self._sample: list[pa.Table] = []
        self._held_out: list[Any] = []
        self._share = SAMPLED_ROWS / sum(plan.rows)

    def add(self, table: pa.Table, at: int) -> None:
        plan, split = self._plan, self._plan.splits[at]
        if plan.features and split != WHOLE:
            values = np.column_stack([table[name].cast(pa.float64()).to_numpy() for name in plan.features])
            cells = pd.util.hash_array(np.nan_to_num(values, nan=LARGEST).ravel()).reshape(values.shape)
            self._hashes[split].append(cells @ np.arange(1, 2 * len(plan.features), 2, dtype=np.uint64))
        if split in (TRAIN, TEST, WHOLE):
            drawn = table.select(["time_s", *plan.features, *self._labels]).filter(
                self._random.random(len(table)) < self._share
            )
            blocks = (BLOCKS * drawn["time_s"].to_numpy() / plan.runs[at].manifest["duration_s"]).astype(int)
            self._sample.append(drawn)
            self._held_out.append(blocks % 3 == 1 if split == WHOLE else np.full(len(drawn), split == TEST))
            if len(self._sample) > 50:  # Small tables cost more than their rows.
                self._sample = [pa.concat_tables(self._sample).combine_chunks()]

    def result(self) -> dict[str, Any]:
        sample, held_out = pa.concat_tables(self._sample), np.concatenate(self._held_out)
        names = ["time_s", *self._plan.features]
        values = np.column_stack([sample[name].cast(pa.float64()).to_numpy() for name in names]).clip(
            -LARGEST, LARGEST
        )
        duplicates, labels = self._duplicates(), {}
        flags = [
            f"{count:,} rows of {split} are also in {TRAIN}, feature for feature."
            for split, count in duplicates.items()
            if count
        ]
        for label in self._labels:
            known = sample[label].is_valid().to_numpy()
            classes = sample[label].cast(pa.string()).to_numpy()[known].astype(str)
            if min(len(set(classes[held_out[known] == side])) for side in (False, True)) < 2:
                flags.append(f"{label} is not audited: it needs two classes on each side of the split.")
                continue
            # The matrices are small, and on a busy machine BLAS's threads spend their time waiting.
            with threadpool_limits(1), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Of classes that one side lacks, and of slow convergence.
                labels[label] = found = self._of_label(names, values[known], classes, held_out[known])
            if found["giving_away"]:
                flags.append(f"Each of these alone gives {label} away: {listed(found['giving_away'])}.")
        held = "every third stretch of time" if WHOLE in self._hashes else "the test split"
        return {
            "flags": flags,
            "duplicate_rows": duplicates,
            "sampled_rows": len(sample),
            "held_out": held,
            "threshold": GIVES_AWAY,
            "labels": labels,
        }

    def _duplicates(self) -> dict[str, int]:
        hashes = {split: np.concatenate(parts) for split, parts in self._hashes.items() if parts}
        return {
            split: int(pd.Index(own).isin(hashes[TRAIN]).sum())
            for split, own in hashes.items()
            if split != TRAIN
        }

    def _of_label(self, names: list[str], values: Any, classes: Any, held_out: Any) -> dict[str, Any]:
        def score(model: Any, columns: Any, test: Any = held_out) -> dict[str, float]:
            said = model.fit(columns[~test], classes[~test]).predict(columns[test])
            return {
                "balanced_accuracy": balanced_accuracy_score(classes[test], said),
                "macro_f1": f1_score(classes[test], said, average="macro"),
            }

        options = {"class_weight": "balanced", "random_state": stream_key(self._seed, "audit") % 2**32}
        tree = DecisionTreeClassifier(max_leaf_nodes=LEAVES, **options)
        at_random = self._random.permutation(held_out)
        # With no other runs to differ from, the question is whether a column tells the label in these.
        test = at_random if WHOLE in self._hashes else held_out
        alone = {
            name: score(tree, values[:, [at]], test)["balanced_accuracy"] for at, name in enumerate(names)
        }
        ranked = sorted(alone, key=lambda name: -alone[name])
        baselines = {"the commonest class": score(DummyClassifier(), values)}
        if len(names) > 1:
            filled = SimpleImputer(add_indicator=True, keep_empty_features=True)
            linear = make_pipeline(filled, StandardScaler(), LogisticRegression(**options))
            forest, features = RandomForestClassifier(TREES, n_jobs=-1, **options), values[:, 1:]
            baselines |= {
                "logistic regression": score(linear, features),
                "random forest": score(forest, features),
                "random forest, rows held out at random": score(forest, features, at_random),
            }
        return {
            "giving_away": [name for name in ranked if alone[name] >= GIVES_AWAY],
            "best_columns": {name: alone[name] for name in dict.fromkeys([*ranked[:SHOWN], "time_s"])},
            "baselines": baselines,
        }
