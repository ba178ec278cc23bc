"""The command that imports a capture."""

from argparse import Namespace
from pathlib import Path

import gridtrial
from gridtrial.cli.options import AddCommand, add_out, given


def _import(arguments: Namespace) -> None:
    from gridtrial.console.terminal import open_console, progress_bar, show_figures

    with progress_bar("import") as tell:
        summary = gridtrial.import_capture(progress=tell, **given(arguments))
    shown = {
        "packets": "Packets",
        "data_frames": "Data frames",
        "rows": "Rows",
        "dnp3_messages": "DNP3 messages",
        "modbus_messages": "Modbus messages",
    }
    figures = {name: f"{summary[key]:,}" for key, name in shown.items() if summary[key]}
    open_console().print(f"Imported {arguments.capture}.")
    show_figures(
        figures | {"Stations": ", ".join(summary["stations"][:12]) or "-", "Results": Path(arguments.out)}
    )
    for note in summary["notes"]:
        open_console().print(f"Note: {note}", style="yellow")


def add_commands(command: AddCommand) -> None:
    capture = command("import", _import, "turn a capture of C37.118, DNP3 or Modbus into tables")
    capture.add_argument("capture", metavar="CAPTURE", help="a pcap or pcapng file, perhaps gzipped")
    add_out(capture, "the folder for its tables", "import", required=True)
    capture.add_argument(
        "--attack",
        dest="attacks",
        action="append",
        nargs=2,
        type=float,
        metavar=("START", "END"),
        help="label these seconds as an attack",
    )
