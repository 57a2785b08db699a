"""Draws a world's picture from discs, squares and labels."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mahrl.core.arrays import Array

LONGEST_SIDE = 480  # pixels
LINE_COLOUR = "#DDDDDD"


class Canvas:
    """Places are (x, y) in the world's own units, from the top left corner."""

    def __init__(self, width: float, height: float) -> None:
        self._unit = LONGEST_SIDE / max(width, height)
        size = round(width * self._unit), round(height * self._unit)
        self._image = Image.new("RGB", size, "white")
        self._pen = ImageDraw.Draw(self._image)

    @classmethod
    def ruled(cls, columns: int, rows: int) -> Canvas:
        """A grid of cells, whose side is 1."""
        canvas = cls(columns, rows)
        for row, column in np.ndindex(rows, columns):
            canvas._pen.rectangle(canvas._box(column + 0.5, row + 0.5, 0.5), outline=LINE_COLOUR)
        return canvas

    def _box(self, x: float, y: float, radius: float) -> list[float]:
        return [
            float(each * self._unit) for each in (x - radius, y - radius, x + radius, y + radius)
        ]

    def disc(self, x: float, y: float, radius: float, colour: str) -> None:
        self._pen.ellipse(self._box(x, y, radius), colour)

    def square(self, x: float, y: float, radius: float, colour: str) -> None:
        self._pen.rectangle(self._box(x, y, radius), colour)

    def label(self, x: float, y: float, height: float, text: str) -> None:
        font = ImageFont.load_default(max(height * self._unit, 1))
        self._pen.text((x * self._unit, y * self._unit), text, "white", font, anchor="mm")

    def pixels(self) -> Array:
        """[height, width, 3] bytes."""
        return np.array(self._image)
