"""A study's report.html."""

import shlex
from pathlib import Path

from gridtrial.results.report.figure import Figure
from gridtrial.results.report.render import render
from gridtrial.studies import charts
from gridtrial.studies.study import Study
from gridtrial.studies.words import boundary_words, combination, tallies

MAX_LISTED, MAX_BOUNDARIES = 1000, 50
LISTED = ("outcome", "frequency_nadir_hz", "load_lost_mw", "violation_minutes", "shed_delay_s")


def write_study_report(study: Study) -> Path:
    table, written, boundaries = study.table, study.manifest["study"], study.boundaries
    titles = {key: f"{key} ({unit})" if unit else key for key, unit in table.attrs["parameters"].items()}
    if "blacked_out_mw" in table:
        table = table.assign(load_lost_mw=table.shed_mw + table.blacked_out_mw)
    runs = table[table.status == "complete"]
    if boundaries:  # The runs that close in on a boundary are no fair sample of their values.
        runs = runs[
            runs[boundaries[0]["key"]].isin([value for found in boundaries for value, _ in found["scan"]])
        ]
    varied = [key for key in titles if runs[key].nunique() > 1]
    named = [key for key in varied if key == "variant" or key in written.get("factors", {})]
    # A map is of the two that the study names, or of its search and its first others.
    mapped = (
        written.get("map")
        or sorted(varied, key=lambda key: not boundaries or key != boundaries[0]["key"])[:2]
    )
    by = next((key for key in ("defence", *named, *varied) if key in varied), None)

    figures: dict[str, Figure | None] = {}
    names = [combination(found) for found in boundaries[:MAX_BOUNDARIES]]
    if boundaries:
        figures["boundary"] = charts.boundary_curves(boundaries, names, titles[boundaries[0]["key"]])
    if len(mapped) == 2 and runs.outcome.notna().any():
        figures["outcomes"] = charts.outcome_maps(runs, mapped[0], mapped[1], titles)
    elif mapped and runs.outcome.notna().any():
        figures["outcomes"] = charts.outcome_bars(runs, mapped[0], titles[mapped[0]])
    if by:
        figures["measures"] = charts.measures_by(runs, by, titles[by])
    columns = ["run", "seed", *titles, *(key for key in LISTED if key in table and table[key].notna().any())]
    listed = table[columns].head(MAX_LISTED).astype(object)
    return render(
        study.report,
        "study.html",
        figures,
        title=study.name,
        study=study,
        tallies=tallies(study),
        boundaries=[(name, boundary_words(found)) for name, found in zip(names, boundaries, strict=False)],
        others=[key for key in varied if key not in mapped],
        by=by,
        failures=table[table.status == "failed"].head(MAX_BOUNDARIES)[["run", "cause"]].to_numpy().tolist(),
        columns=[titles.get(key, key) for key in columns],
        rows=listed.where(listed.notna(), None).to_numpy().tolist(),
        reasons=table.reason.head(MAX_LISTED).fillna("").tolist() if "reason" in table else [],
        left_out=max(len(table) - MAX_LISTED, 0),
        folder=shlex.quote(str(study.folder)),
    )
