"""Pictures of bytes, stored so that a plane shared by several observations is held once.

A packed column holds references to `bytes`, so Python frees a plane with its last row.
"""

import numpy as np

from mahrl.core.arrays import Array
from mahrl.core.spec import Spec
from mahrl.jobs import Table

RECENT = 4096  # planes among which a new one's twin is sought, at least

_PICTURES = ("observations", "next_observations")


class Planes:
    def __init__(self, spec: Spec) -> None:
        picture = spec.picture
        self._count = picture.channels if picture and picture.channels_first else 1
        self._recent: dict[bytes, bytes] = {}
        self._older: dict[bytes, bytes] = {}

    def packed(self, table: Table) -> Table:
        """With each column of pictures [..., size] as objects [..., planes]. Floats are left."""
        names = [name for name in _PICTURES if name in table and table[name].dtype == np.uint8]
        return table | {name: self._pack(table[name]) for name in names}

    def _pack(self, column: Array) -> Array:
        planes = column.reshape(-1, column.shape[-1] // self._count)
        held = np.fromiter((self._held(each.tobytes()) for each in planes), object, len(planes))
        return held.reshape(*column.shape[:-1], self._count)

    def _held(self, plane: bytes) -> bytes:
        if len(self._recent) == RECENT:
            self._recent, self._older = {}, self._recent
        return self._recent.setdefault(plane, self._older.get(plane, plane))


def unpack(column: Array) -> Array:
    """Any column of observations as plain numbers."""
    if column.dtype != object:
        return column
    joined = np.frombuffer(bytearray().join(column.ravel().tolist()), np.uint8)
    return joined.reshape(*column.shape[:-1], -1)


def unpacked_rows(table: Table, rows: Array | slice) -> Table:
    return {
        name: unpack(column[rows]) if name in _PICTURES else column[rows]
        for name, column in table.items()
    }
