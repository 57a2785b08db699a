"""What a new run takes from earlier ones, and from demonstrations."""

from dataclasses import dataclass

import numpy as np

from mahrl.arrays import State
from mahrl.config.schema import Config
from mahrl.demos.recorder import Recorder
from mahrl.demos.store import Demonstrations, end_to_end
from mahrl.errors import InputError
from mahrl.jobs import Table
from mahrl.learners.aid_settings import SCRIPT, SCRIPT_EPISODES
from mahrl.loop import Loop
from mahrl.optimizer import Lent
from mahrl.policies.baselines import ScriptedPolicy
from mahrl.runs.folder import Run
from mahrl.runs.team import Team, trained_as
from mahrl.seeds import episode_seeds


@dataclass
class _Archive:
    config: Config

    def loop_state(self, folder: str) -> State:
        return _loop_state(folder)

    def lent(self, folder: str) -> Lent:
        team = Team.read(Run.existing(folder))
        return Lent(team.method, team.spec, team.parameters, _loop_state(folder)["learned"])

    def demonstrations(self, source: str, episodes: int | tuple[int, ...] | None) -> Table:
        world, spec = self.config.worlds["train"], self.config.spec
        if source.lower() == SCRIPT:
            numbers = (
                episodes if isinstance(episodes, tuple) else range(episodes or SCRIPT_EPISODES)
            )
            # Counted back from the run's first training episode, they are none of its own.
            seeds = [episode_seeds(self.config.seed, "train", -1 - each, 1) for each in numbers]
            played = Recorder(world, SCRIPT).played(ScriptedPolicy(spec), np.concatenate(seeds))
            return end_to_end(list(played), spec)
        folder = Demonstrations(source)
        try:
            read = [folder.read_for(each, world.title, spec) for each in folder.picked(episodes)]
        except InputError as error:
            raise InputError(f"method.demonstrations: {error}") from None
        return end_to_end(read, spec)


def inherit(loop: Loop) -> None:
    if loop.config.init_from is not None:
        try:
            _start_from(loop, loop.config.init_from)
        except InputError as error:
            raise InputError(f"init_from: {error}") from None
    for optimizer in loop.optimizers.values():
        optimizer.borrow(_Archive(loop.config))
    loop.kept = loop.champion()


def _loop_state(folder: str) -> State:
    checkpoint = Run.existing(folder).read_checkpoint()
    if checkpoint is None:
        raise InputError(f"{folder} has no checkpoint")
    state: State = checkpoint["loop"]
    return state


def _start_from(loop: Loop, folder: str) -> None:
    learned, ours = _loop_state(folder)["learned"], loop.learned()
    method, spec = trained_as(Run(folder))
    # A plugin's path differs between its original and a run's copy.
    if method.rpartition(":")[2] != loop.config.method.id.rpartition(":")[2]:
        raise InputError(f"that run's method is {method}, not {loop.config.method.id}")
    if reason := loop.config.spec.mismatch(spec):
        raise InputError(f"that run's team could not act in this world: {reason}")
    here, there = (
        {f"{part}/{name}": array.shape for part in each for name, array in each[part].items()}
        for each in (ours, learned)
    )
    for name in sorted(here.keys() | there.keys()):
        if here.get(name) != there.get(name):
            found, wanted = (
                f"has shape {each[name]}" if name in each else "is absent" for each in (there, here)
            )
            raise InputError(
                f"{name} {found} in that run and {wanted} in this one; give both the same "
                "parts, sizes, sharing and normalisation"
            )
    loop.set_learned(learned)
