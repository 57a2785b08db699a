"""The keys of the networks that score a map's cells."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar

from pydantic import Field

from mahrl.core.arrays import Floats
from mahrl.core.spaces import Picture
from mahrl.core.spec import Spec
from mahrl.errors import SettingError
from mahrl.networks.base import Network
from mahrl.networks.maps import DropPath, Fractal, FullyConvolutional, Sharing
from mahrl.networks.settings import Architecture
from mahrl.schema import Count, Share, key


class MapArchitecture(Architecture):
    CARRIED = frozenset({"channels"})
    IDLES: ClassVar[tuple[str, ...]] = ("hidden", "convolutions")

    channels: Annotated[Count, Field(le=4096)] = key(16, "Of each map inside the network.")

    @abstractmethod
    def over(self, picture: Picture, tools: int, valued: bool) -> FullyConvolutional: ...

    def build(self, inputs: int, hidden: tuple[int, ...], outputs: int) -> Network:
        raise SettingError(
            "network",
            f"{self.id} scores the cells of one agent's map, so it cannot be a selector, a central "
            "critic or a critic of actions; ppo, a2c, a3c, acktr, clone, dqn and ccea can train it",
        )

    def observer(self, spec: Spec, inputs: int, outputs: int) -> Network:
        if spec.picture is None or not spec.tools:
            reason = (
                f"{self.id} needs agents that see one map, and whose one Discrete action picks a "
                f"tool and a cell; these observe {spec.observation_spaces[0]} and act in "
                f"{spec.action_spaces[0]}"
            )
            raise SettingError("network", reason)
        if inputs != spec.observation_size or outputs - spec.options not in (0, 1):
            return self.build(inputs, (), outputs)
        return self.over(spec.picture, spec.tools, outputs > spec.options)


class FullyConvolutionalSettings(MapArchitecture):
    """Padded 3x3 convolutions in a row, which score each cell of a map of any size."""

    layers: Annotated[Count, Field(le=64)] = key(4, "The convolutions.")

    def over(self, picture: Picture, tools: int, valued: bool) -> FullyConvolutional:
        return FullyConvolutional(picture, self.channels, tools, valued, self.layers)


class FractalSettings(MapArchitecture):
    """Columns of convolutions side by side, which score each cell of a map of any size."""

    levels: Annotated[Count, Field(le=8)] = key(3, "The columns: 1, 2, 4... convolutions deep.")
    share: Sharing = key("none", "Convolutions share weights within a column, or between columns.")
    drop_path: DropPath = key(
        "none", "A generation trains random branches, one column, or by a coin's toss either."
    )
    drop_chance: Share = key(0.15, "Of each branch off one whole column, in a local drop.")

    def over(self, picture: Picture, tools: int, valued: bool) -> Fractal:
        own = self.levels, self.share, self.drop_path, self.drop_chance
        return Fractal(picture, self.channels, tools, valued, *own)

    def grown(self, theirs: dict[str, Any], spec: Spec, weights: Floats, fresh: Floats) -> Floats:
        """`weights` [..., size], grown if they are nets with those keys, and a level smaller."""
        smaller = self.model_copy(update={"levels": self.levels - 1})
        if spec.picture and theirs.get("levels") == smaller.levels:
            for valued in (False, True):
                small, big = (
                    each.over(spec.picture, spec.tools, valued) for each in (smaller, self)
                )
                if (weights.shape, fresh.shape[-1]) == ((*fresh.shape[:-1], small.size), big.size):
                    return big.grown_from(small, weights, fresh)
        return weights

    def check_fit(self, spec: Spec) -> None:
        if self.levels == 1:
            self.refuse_unused(["share", "drop_path"], "needs two levels or more")
        if self.drop_path in ("none", "global"):
            self.refuse_unused(["drop_chance"], "applies only with drop_path: local or mixed")


def refuse_drop_path(network: Architecture, method: str) -> None:
    if isinstance(network, FractalSettings) and network.drop_path != "none":
        reason = f"{method} does not tie an update to one rollout's paths; on-policy methods do"
        raise SettingError("network.drop_path", reason)
