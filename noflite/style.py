"""The look of every figure."""

from typing import Any

from matplotlib.rcsetup import cycler

STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.3,
    "figure.constrained_layout.use": True,
    "text.parse_math": False,  # labels hold users' text
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
    # Okabe and Ito's colours, which stay distinct to the colour-blind.
    "axes.prop_cycle": cycler(color=["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#999999"]),
}
