"""What the reproduction's scores show, claim by claim."""

from collections.abc import Iterator
from math import prod

import pandas as pd

from gridtrial.attacks.campaign import TABLE
from gridtrial.ml.splitnn.charts import ATTACK_NAMES
from gridtrial.reproductions.findings import Finding
from gridtrial.reproductions.splitnn.ablation import ABLATION
from gridtrial.reproductions.splitnn.paper import CELL

TYPE_GOAL = 0.90
MOST_GIVEN_UP, CHANCE_MARGIN = 0.01, 0.03
NOISE_MARGIN = 0.05
AREAS, SIGNALS = 3, 2
TABLE_I_ATTACKS = AREAS * SIGNALS * sum(prod(map(len, values.values())) for _, values in TABLE.values())


def side_by_side(ours: pd.DataFrame, fresh: pd.DataFrame, paper: pd.DataFrame) -> pd.DataFrame:
    """The accuracies of each cell of Table III, and whether resilient pooling meets its goal there."""

    def wide(table: pd.DataFrame, prefix: str) -> pd.DataFrame:
        return table.pivot_table("accuracy", CELL, "pooling", sort=False).add_prefix(prefix)

    cells = wide(paper, "paper_").join(wide(ours, "")).join(wide(fresh, "fresh_"))
    cells["goal"] = (1 + cells[["paper_avg", "paper_max"]].max(axis=1)) / 2
    cells["rival"] = cells[["avg", "max"]].max(axis=1)
    cells["alone"] = (cells.resilient >= cells.goal) & (cells.resilient > cells.rival)
    cells["defended"] = (cells.fresh_resilient >= cells.goal) & (cells.fresh_resilient > cells.rival)
    return cells.reset_index()


def findings(
    cells: pd.DataFrame, others: pd.DataFrame, classes: dict[str, list[str]], tested: int
) -> Iterator[Finding]:
    clean, attacked = cells[cells.targets == 0].set_index("task"), cells[cells.targets > 0]
    goals = clean[["paper_avg", "paper_max"]].max(axis=1).clip(lower=TYPE_GOAL)
    each = ", ".join(f"{task} {clean.resilient[task]:.4f} against {goal:.4f}" for task, goal in goals.items())
    yield Finding(
        bool((clean.resilient >= goals).all()),
        "With no attack on the model, accuracy reaches the paper's best, "
        f"and {TYPE_GOAL:.2f} on type: {each}.",
    )
    given_up = (clean.rival - clean.resilient).max()
    yield Finding(
        bool(given_up <= MOST_GIVEN_UP),
        "Resilient pooling gives up at most 1 point of that to average or max pooling: "
        f"{100 * max(given_up, 0):.2f} in the worst task.",
    )
    text = (
        "Under attack, it has at most half the error of the paper's better pooling, "
        "and beats our average and max: "
        f"by itself in {attacked.alone.sum()} of {len(attacked)} cells."
    )
    if len(needing := attacked[~attacked.alone & attacked.defended]):
        text += f" These need the freshness defence: {_named(needing)}."
    if len(missed := attacked[~attacked.alone & ~attacked.defended]):
        text += f" These fall short even with freshness: {_named(missed)}."
    yield Finding(missed.empty, text)
    shuffled = others[others.model == "shuffled_labels"].groupby("task").accuracy.mean()
    chance = pd.Series({task: 1 / len(names) for task, names in classes.items()})
    each = ", ".join(f"{task} {shuffled[task]:.3f} against {value:g}" for task, value in chance.items())
    yield Finding(
        bool(((shuffled - chance).abs() <= CHANCE_MARGIN).all()), f"Shuffled labels score at chance: {each}."
    )
    yield Finding(
        tested == TABLE_I_ATTACKS,
        "Every test set has all of Table I, in each area and on each signal: "
        f"at least {tested} of {TABLE_I_ATTACKS} attacks.",
    )


def source_of_gain(ablation: pd.DataFrame) -> Finding:
    """Parts resilient pooling's gain over average pooling into the training's share and the layer's."""
    means = ablation[ablation.attack.isin(["dos", "adi"])][["avg", ABLATION, "resilient"]].mean()
    by_training = means[ABLATION] - means["avg"]
    by_layer = means["resilient"] - means[ABLATION]
    return Finding(
        bool(by_layer > max(by_training, 0)),
        "Under DoS and injection, resilient pooling owes more to its pooling layer than to its training: "
        f"average pooling scores {means['avg']:.3f}, and {means[ABLATION]:.3f} with the same layers and "
        f"fault training, against {means['resilient']:.3f}.",
    )


def tolerance_of_noise(cells: pd.DataFrame, others: pd.DataFrame, high_noise: float) -> Finding:
    usual = cells[cells.targets == 0].set_index("task").resilient
    noisy = others[others.model == "high_noise_not_retrained"].groupby("task").accuracy.mean()
    each = ", ".join(f"{task} {noisy[task]:.3f} against {value:.3f}" for task, value in usual.items())
    return Finding(
        bool((usual - noisy).max() <= NOISE_MARGIN),
        f"Without retraining, resilient pooling loses at most {100 * NOISE_MARGIN:g} points "
        f"at {100 * high_noise:g} % sensor noise: {each}.",
    )


def _named(cells: pd.DataFrame) -> str:
    return "; ".join(
        f"{cell.task}, {ATTACK_NAMES[cell.attack]} on {cell.targets}" for cell in cells.itertuples()
    )
