"""How figures look."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib import font_manager

from mahrl.rendering.fonts import font_files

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


@contextmanager
def styled(names: Iterable[str]) -> Iterator[None]:
    """Make and save figures under it. `names` are the user's words in them."""
    families = list(matplotlib.rcParams["font.family"])
    for file in font_files("".join(names))[1:]:
        font_manager.fontManager.addfont(file)
        families.append(font_manager.get_font(file).family_name)
    with matplotlib.rc_context(STYLE | {"font.family": families}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield
