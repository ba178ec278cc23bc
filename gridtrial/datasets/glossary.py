"""The unit and the meaning of each column of a data set."""

from fnmatch import fnmatchcase

# The first pattern that fits a name counts.
_COLUMNS = {
    "run": ("", "The run's number in runs.csv. It is no feature."),
    "time_s": ("s", "Since the start of the run. It is no feature."),
    "label_attack": (
        "",
        "Whether an attack had packets in the network, or was acting on the packets, in this row",
    ),
    "label_attack_delivered": (
        "",
        "The same, but false while none of the attack's own packets reach their target",
    ),
    "label_after_effect": (
        "",
        "Whether features still bear the traces of an attack that is no longer acting in this row",
    ),
    "label_stable": (
        "",
        "Whether frequency and voltages are in their bands, with no load blacked out and no loss of step",
    ),
    "label_phase": (
        "",
        "normal, attack, impact (not stable), or recovery (after an impact, until all has settled)",
    ),
    "label_state": (
        "",
        "unstable; else under_attack, if delivered; else disturbed, "
        "with anything tripped or shed; else normal",
    ),
    "label_type": ("", "The kind of attack: none, its name, or several"),
    "label_location": ("", "The attacked area, or feeder, transmission or network"),
    "label_signal": ("", "The signal that an integrity attack rewrote"),
    "label_changed": ("", "Whether the attack changed a feature of this row. It does not in a pause."),
    "label_benign": ("", "The benign event that is going on, such as congestion or a load step"),
    "label_episode": ("", "The name of the event that is the cause"),
    "label_adversarial": ("", "The attack on a detector's own traffic"),
    "label_*": ("", "A parameter of the integrity attack"),
    "timeout_*": ("", "Whether the latest probe timed out"),
    "ml_*": ("", "A detector's output. It is no feature."),
    "*_mag_v": ("V", "RMS voltage to neutral, as it reached the PDC"),
    "*_mag_a": ("A", "RMS current, as it reached the PDC"),
    "*_ang_deg": ("degrees", "Phase angle. It wraps at 180, and drifts while the frequency is off nominal."),
    "*_frequency_hz": ("Hz", "The frequency at the PMU's bus, as it reached the PDC"),
    "*_rocof_hz_per_s": ("Hz/s", "Its rate of change, from one frame to the next"),
    "*_rtt_var_ms": ("ms", "Running mean of the change in round-trip time"),
    "*_rtt_ms": ("ms", "The latest round-trip time"),
    "cyber_*_voltage_pu": ("pu", "The voltage that last reached the controller"),
    "cyber_*_set_point_kw": ("kW", "The set point that the controller sent"),
    "*_set_point_kw": ("kW", "The set point that the inverter received"),
    "*_soc": ("share of capacity", "State of charge"),
    "*_kw": ("kW", "Power into the feeder"),
    "*_pu": ("pu", "Node voltage"),
    "*": ("", ""),
}


def describe(column: str) -> tuple[str, str]:
    return next(entry for pattern, entry in _COLUMNS.items() if fnmatchcase(column, pattern))
