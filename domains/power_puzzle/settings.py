"""The power puzzle's keys."""

from typing import Self

from pydantic import model_validator

from mahrl.domains.grid import GridSettings
from mahrl.errors import SettingError
from mahrl.schema import Count, key

ZONE_SIDE, PLANT_SIDE = 3, 4
MOST_COVER = 0.3  # of the map; beyond it, random placing may never find room


class PowerPuzzleSettings(GridSettings):
    """Wire zones to a power plant: a stand-in for the Micropolis task of Earle (2020)."""

    WORLD = "mahrl.domains.power_puzzle.world:PowerPuzzle"

    zones: Count = key(5, "Zones of 3x3 cells, beside one plant of 4x4.")

    @model_validator(mode="after")
    def _there_is_room(self) -> Self:
        cover = (self.zones * ZONE_SIDE**2 + PLANT_SIDE**2) / self.size**2
        if cover > MOST_COVER:
            reason = f"buildings would cover {cover:.0%} of the map, and may cover {MOST_COVER:.0%}"
            raise SettingError("size", f"{reason}; raise it, or lower domain.zones")
        return self

    @property
    def planes(self) -> int:
        return 4
