"""Fonts for the names that users choose, in whatever script."""

import functools
import logging
from pathlib import Path

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font, StyleFlags

log = logging.getLogger(__name__)


def font_files(text: str) -> tuple[str, ...]:
    """Matplotlib's own font, then installed ones that have the characters which it lacks."""
    return _covering(frozenset(each for each in text if each.isprintable() and not each.isascii()))


@functools.cache
def _covering(characters: frozenset[str]) -> tuple[str, ...]:
    usual = str(font_manager.findfont(font_manager.FontProperties()))
    files, lacking = [usual], characters - _characters_in(usual, characters)
    # Matplotlib's own list is cached on disk, and so misses a font that was just installed.
    installed = sorted(font_manager.findSystemFonts(), key=_plainest_first) if lacking else []
    held = {file: _characters_in(file, lacking) for file in installed}
    while any(each & lacking for each in held.values()):
        counts = {file: len(each & lacking) for file, each in held.items()}
        files.append(max(counts, key=counts.__getitem__))
        lacking -= held[files[-1]]
    if lacking:
        log.warning(
            "No installed font has %s, so pictures show boxes instead. For Chinese, Japanese and "
            "Korean, install Noto Sans CJK (on Debian and Ubuntu: apt install fonts-noto-cjk).",
            " ".join(sorted(lacking)[:8]),
        )
    return tuple(files)


def _plainest_first(file: str) -> tuple[bool, bool, str]:
    name = Path(file).name.lower()
    return "sans" not in name, "regular" not in name, name


def _characters_in(file: str, characters: frozenset[str]) -> frozenset[str]:
    try:
        font = FT2Font(file)
    except OSError, RuntimeError:
        return frozenset()
    if not font.scalable or font.style_flags != StyleFlags.NORMAL:
        return frozenset()
    return frozenset(each for each in characters if font.get_char_index(ord(each)))
