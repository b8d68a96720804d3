"""What the figures share."""

from typing import Any

from noflite.harness.current import ORACLE

ARMS = ("control", "treatment")
_COLOURS = 7  # in the palette


def line_style(label: str, index: int) -> dict[str, Any]:
    """Choose the colour and dashes of a figure's line number `index`. Once the colours run out, lines are dashed."""
    if label == ORACLE:
        return {"color": "black", "linestyle": ":"}
    return {"color": f"C{index}", "linestyle": "-" if index < _COLOURS else "--"}
