"""The same run with nobody acting on its alarms, which shows what acting on them gained."""

from dataclasses import replace

from gridtrial.scenarios.loading import Checked


def without_responses(checked: Checked) -> Checked | None:
    """None if no event waits for an alarm."""
    scenario, events = checked.scenario, checked.scenario.events
    if checked.consent.live or scenario.outside:  # What others did cannot be repeated.
        return None
    responses = {name for name, event in events.items() if event.when and event.when.alarm}
    while followers := {name for name, event in events.items() if event.after in responses} - responses:
        responses |= followers
    kept = {name: event for name, event in events.items() if name not in responses}
    return (
        replace(
            checked,
            scenario=scenario.model_copy(
                update={"events": kept, "record": scenario.record.model_copy(update={"pcap": None})}
            ),
        )
        if responses
        else None
    )
