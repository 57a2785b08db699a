"""How figures look."""

from typing import Any

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a name with $ in it is not a formula
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.hashsalt": "mahrl",
}
