"""Fits a map of states to labelled runs, and scores it on runs that are held out."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from gridtrial.core.errors import InputError, listed
from gridtrial.core.seeds import stream, stream_key
from gridtrial.ml.scores import at_chance, scores
from gridtrial.ml.splits import stretches_of
from gridtrial.ml.tsne.embedding import PERPLEXITY, embed_points
from gridtrial.ml.tsne.features import Space
from gridtrial.ml.tsne.rows import Rows
from gridtrial.ml.tsne.state_card import StateCard
from gridtrial.ml.tsne.state_map import StateMap

LANDMARKS, LEAST_LANDMARKS, DIRECTIONS, TREES = 6000, 100, 16, 100
LEAST_SPREAD = 0.25  # Below it, a feature is mostly noise.


def fit_state_map(rows: Rows, seed: int) -> StateMap:
    classes, names = pd.factorize(rows.about[rows.label].replace("", None), sort=True)
    if len(names) < 2:
        raise InputError(f"a map needs two states or more, and '{rows.label}' has {listed(names) or 'none'}")
    groups, grouping = rows.groups()
    parts = grouping.split(groups, classes, list(names), seed)
    test = np.isin(groups, parts["test"]) & (classes >= 0)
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
    tested = confusion.any(1)  # An export's test split may lack a state.
    card.training["test"] = {
        "held_out": f"{len(parts['test'])} of {len(grouping.families)} {grouping.unit}",
        "balanced_accuracy": float(np.mean(confusion.diagonal()[tested] / confusion.sum(1)[tested])),
        "at_chance": at_chance(classes[test], said, stretches_of(classes, groups)[test]),
        "confusion": confusion.tolist(),
    }
    return state_map
