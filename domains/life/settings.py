"""Life's keys."""

from mahrl.domains.grid import GridSettings
from mahrl.schema import Share, key


class LifeSettings(GridSettings):
    """Keep Conway's Life on a torus populous, by bringing one cell to life in each step."""

    WORLD = "mahrl.domains.life.world:Life"

    alive: Share = key(0.2, "The chance that a cell is alive at first.")
    target: Share | None = key(
        None, "Pay for nearness to this live share, which a second plane shows, not for the share."
    )

    @property
    def planes(self) -> int:
        return 1 + (self.target is not None)
