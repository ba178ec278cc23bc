"""Fits a map of states to labelled runs, and scores it on runs that are held out."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from gridtrial.core.errors import InputError, listed
from gridtrial.core.seeds import stream, stream_key
from gridtrial.ml.scores import scores
from gridtrial.ml.splits import hold_out
from gridtrial.ml.tsne.embedding import PERPLEXITY, embed_points
from gridtrial.ml.tsne.features import Space
from gridtrial.ml.tsne.rows import Rows
from gridtrial.ml.tsne.state_card import StateCard
from gridtrial.ml.tsne.state_map import StateMap

LANDMARKS, LEAST_LANDMARKS, DIRECTIONS, TREES = 6000, 100, 16, 100
LEAST_SPREAD = 0.25  # Below it, a feature is mostly noise.


def fit_state_map(rows: Rows, seed: int) -> StateMap:
    classes, names = pd.factorize(rows.about[rows.label].replace("", None), sort=True)
    (groups, unit), known = rows.groups(), classes >= 0
    has = np.zeros((groups.max() + 1, len(names)), bool)
    has[groups[known], classes[known]] = True
    if len(names) < 2 or not (parts := hold_out(has, seed)):
        found = listed(f"'{name}' in {count}" for name, count in zip(names, has.sum(0), strict=True))
        raise InputError(
            f"a map needs two states or more, each in three {unit}, and '{rows.label}' has {found or 'none'}"
        )
    test = np.isin(groups, parts["test"]) & known
    random, pools = (
        stream(seed, "landmarks"),
        (np.flatnonzero((classes == each) & ~test) for each in range(len(names))),
    )
    chosen = np.concatenate([random.permutation(pool)[: LANDMARKS // len(names)] for pool in pools])
    if len(chosen) < LEAST_LANDMARKS:
        raise InputError(f"there are {len(chosen)} rows to fit a map to, and it needs {LEAST_LANDMARKS}")

    space = Space.of(rows)
    features = space.features(rows.values[chosen], rows.before[chosen], rows.gaps_s[chosen])
    # Unweighted, the operating point would decide the distances. A forest says which features tell the state.
    forest = RandomForestClassifier(
        TREES, max_features=0.5, n_jobs=-1, random_state=stream_key(seed, "map") % 2**32
    )
    importance = forest.fit(features, classes[chosen]).feature_importances_
    # Stability is a matter of frequency, though in any few runs a voltage may seem to tell it as well.
    importance[len(rows.columns)] = 2 * importance.max()
    weights = importance / np.maximum(features.std(0), LEAST_SPREAD)
    axes = np.linalg.svd((features - features.mean(0)) * weights, full_matrices=False)[2][:DIRECTIONS]
    projection = (weights[:, None] * axes.T).astype(np.float32)
    landmarks = features @ projection
    places = embed_points(landmarks, PERPLEXITY, seed)[0].astype(np.float32)

    card = StateCard(columns=rows.columns, states=list(names), training={"seed": seed, "label": rows.label})
    state_map = StateMap(card, space, projection, landmarks, places, classes[chosen].astype(np.int16))
    said = state_map.place(rows.values[test], rows.before[test], rows.gaps_s[test])[:, 0].astype(int)
    confusion = np.array(scores(classes[test], said, len(names))["confusion"])
    card.training["test"] = {
        "held_out": f"{len(parts['test'])} of {len(has)} {unit}",
        "balanced_accuracy": float(np.mean(confusion.diagonal() / confusion.sum(1))),
        "confusion": confusion.tolist(),
    }
    return state_map
