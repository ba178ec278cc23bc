"""A study's results in words, for the terminal and the report alike."""

from typing import Any, get_args

from gridtrial.core.units import format_bits
from gridtrial.studies.settings import Outcome
from gridtrial.studies.study import Study


def tallies(study: Study) -> dict[str, str]:
    table = study.table
    counts = {"Runs": len(table)}
    counts |= {name.capitalize(): (table.outcome == name).sum() for name in get_args(Outcome)}
    counts["Failed"] = (table.status == "failed").sum()
    return {name: f"{count:,}" for name, count in counts.items() if count}


def combination(found: dict[str, Any]) -> str:
    return ", ".join(f"{key} {value}" for key, value in found["parameters"].items())


def boundary_words(found: dict[str, Any]) -> list[str]:
    """What a search found for one combination, and then what to be careful of."""

    def amount(value: float | None) -> str:
        if value is None:
            return "beyond the range"
        return (
            format_bits(float(f"{value:.4g}"))
            if found["unit"] == "bit/s"
            else f"{value:.4g} {found['unit']}".strip()
        )

    key, test, seeds = found["key"], found["test"], found["seeds"]
    within = f"{key} from {amount(found['range'][0])} to {amount(found['range'][1])}"
    if found["boundary"] is None:
        lines = [f"There is no boundary in {within}, for the test that {test}."]
    else:
        reach = "up to" if found["passes"] == "below" else "from"
        lines = [
            f"{test[0].upper() if test.startswith('the ') else test[0]}{test[1:]} for {key} {reach} "
            f"{amount(found['boundary'])}."
        ]
        if found["interval"]:
            low, high = map(amount, found["interval"])
            lines.append(
                f"That is the median of {seeds - found['seeds_failed']} seeds. "
                f"Its {100 * found['confidence']:.0f} % confidence interval is {low} to {high}."
            )
        lines.append(f"Each seed's change is located to within {amount(found['resolution'])}.")
        if found["interval"] and found["for_every_seed"] is not None:
            lines.append(f"Every seed passes {reach} {amount(found['for_every_seed'])}.")
    remarks = {
        "seeds_not_monotonic": "the outcome is not monotonic, and only its first change is located",
        "seeds_always_passing": "it passes over the whole range",
        "seeds_never_passing": "it passes nowhere in the range",
        "seeds_failed": "a run failed, so they are left out",
    }
    return lines + [
        f"For {found[count]} of {seeds} seeds, {words}." for count, words in remarks.items() if found[count]
    ]
