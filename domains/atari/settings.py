"""The Atari domain's keys."""

import functools
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, field_validator

from mahrl.core.spaces import Space
from mahrl.core.spec import Spec
from mahrl.domains.base import BuiltInSettings, DomainSettings, one_agent_spec
from mahrl.errors import SettingError, suggest
from mahrl.schema import Count, Share, key

if TYPE_CHECKING:
    from ale_py import ALEInterface

SIDE = 84  # of a plane
MOST_FRAMES = 108_000  # of the console: half an hour of play
CONSOLE_BYTES = 2**21


class AtariSettings(BuiltInSettings):
    """Atari games, seen as stacks of 84x84 grey planes. Needs the extra `atari`."""

    WORLD = "mahrl.domains.atari.world:Atari"
    WANTS_WORKERS = True

    game: str = key("pong", "ALE's name for it, such as `ms_pacman` or `MsPacman`.")
    frame_skip: Annotated[Count, Field(le=1000)] = key(
        4, "Console frames in a step. A plane is the maximum of the last two."
    )
    stack: Annotated[Count, Field(le=SIDE)] = key(4, "Planes in an observation, the oldest first.")
    noops: Annotated[Count, Field(le=1000)] = key(
        30, "An episode starts with from one to so many idle console frames."
    )
    sticky: Share = key(0.25, "The chance that a console frame repeats the last one's action.")
    episodic_life: bool = key(
        False, "Learners see a lost life as an end. The game, and its score, go on."
    )
    full_actions: bool = key(False, "Offer all 18 actions, not only those that the game uses.")
    max_episode_steps: Count | None = key(None, "Truncate here; null is 108,000 console frames.")

    @field_validator("game")
    @classmethod
    def _is_a_game(cls, name: str) -> str:
        try:
            from ale_py import roms
        except ModuleNotFoundError:
            raise ValueError("Atari needs a package: pip install ale-py") from None
        games = {each.replace("_", ""): each for each in roms.get_all_rom_ids()}
        if (game := games.get(name.lower().replace("_", ""))) is None:
            raise ValueError(f"unknown game; {suggest(name, games.values())}")
        return str(game)

    model_config = DomainSettings.model_config | {"validate_default": True}

    @property
    def title(self) -> str:
        return f"atari {self.game}"

    def spec(self) -> Spec:
        count = len(actions_of(self.game, self.full_actions))
        planes = Space("Box", (self.stack, SIDE, SIDE), "uint8")
        return one_agent_spec(planes, count, self.max_episode_steps, has_script=False)

    def episode_bytes(self) -> int:
        return super().episode_bytes() + CONSOLE_BYTES

    def batch_episodes(self, spec: Spec) -> int:
        return 16


def open_console(game: str) -> ALEInterface:
    from ale_py import ALEInterface, LoggerMode, roms

    ALEInterface.setLoggerMode(LoggerMode.Error)
    rom = str(roms.get_rom_path(game))
    if not ALEInterface.isSupportedROM(rom):  # loading it would end the process
        raise SettingError("domain.game", f"ALE cannot play {game} with one player")
    console = ALEInterface()
    console.setInt("random_seed", 0)
    console.setFloat("repeat_action_probability", 0)  # its own would not survive a snapshot
    console.loadROM(rom)
    return console


@functools.cache
def actions_of(game: str, full: bool) -> list[Any]:
    console = open_console(game)
    return console.getLegalActionSet() if full else console.getMinimalActionSet()
