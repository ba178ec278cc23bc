"""The report's panels about detectors: what each said, and how many of its clients it heard."""

from collections.abc import Iterator
from html import escape

from gridtrial.results.report.series import Panel, read_lines, thinned, time_unit, trace
from gridtrial.results.run import Run


def detector_panels(run: Run) -> Iterator[Panel]:
    columns = run.columns("dataset")
    for name in run.summary.get("detection", {}):
        if (said := f"ml_{name}_class") not in columns:
            continue
        table = run.table("dataset", ["time_s", said])
        encoded = table[said].combine_chunks().dictionary_encode()
        line = thinned(
            table["time_s"].to_numpy() / time_unit(run)[1], encoded.indices.to_numpy().astype(float)
        )
        verdicts = [escape(each) for each in encoded.dictionary.to_pylist()]
        axis = {
            "tickvals": list(range(len(verdicts))),
            "ticktext": verdicts,
            "range": [-0.3, len(verdicts) - 0.7],
        }
        yield Panel("Verdict", [trace(3, name, line, shape="hv")], axis)
        if run.summary["devices"].get(name, {}).get("activations_missing"):
            (pooled,) = read_lines(
                run, "dataset", [f"ml_{name}_clients"], convert=lambda n: n.astype(float)
            ).values()
            yield Panel(
                "Clients pooled", [trace(3, name, pooled, shape="hv")], {"rangemode": "tozero", "dtick": 1}
            )
