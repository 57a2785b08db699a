"""Other runs and demonstrations, as a new run reads them."""

import hashlib
from pathlib import Path

import numpy as np

from mahrl.config.schema import Config
from mahrl.core.arrays import State
from mahrl.core.seeds import episode_seeds
from mahrl.demos.store import Demonstrations, end_to_end
from mahrl.errors import InputError
from mahrl.jobs import Table
from mahrl.learners.common.reward_settings import SCRIPT, SCRIPT_EPISODES
from mahrl.optimizer import Pretrained
from mahrl.runs.folder import RunFolder
from mahrl.runs.team import Team


class FileArchive:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._consulted: list[Path] = []

    def loop_state(self, folder: str) -> State:
        checkpoint = (run := RunFolder.existing(folder)).read_checkpoint()
        if checkpoint is None:
            raise InputError(f"{folder} has no checkpoint")
        self._consulted.append(run.kept_team_file)
        state: State = checkpoint["loop"]
        return state

    def pretrained(self, folder: str) -> Pretrained:
        team = Team.read(RunFolder.existing(folder))
        networks = {name: array for name, array in team.parameters.items() if name != "sampled"}
        return Pretrained(team.method, team.spec, networks, self.loop_state(folder)["learned"])

    def demonstrations(self, source: str, episodes: int | tuple[int, ...] | None) -> Table:
        world, spec = self._config.worlds["train"], self._config.spec
        if source.lower() == SCRIPT:
            return self._scripted(episodes or SCRIPT_EPISODES)
        folder = Demonstrations(source)
        try:
            numbers = folder.picked(episodes)
            read = [folder.read_for(each, world.title, spec) for each in numbers]
        except InputError as error:
            raise InputError(f"method.demonstrations: {error}") from None
        self._consulted += map(folder.file, numbers)
        return end_to_end(read, spec)

    def _scripted(self, episodes: int | tuple[int, ...]) -> Table:
        from mahrl.demos.recorder import Recorder
        from mahrl.policies.baselines import ScriptedPolicy

        config, numbers = self._config, range(episodes) if isinstance(episodes, int) else episodes
        # Counted back from the run's first training episode, they are none of its own.
        seeds = np.concatenate([episode_seeds(config.seed, "train", -1 - n, 1) for n in numbers])
        played = Recorder(config.worlds["train"], SCRIPT).played(ScriptedPolicy(config.spec), seeds)
        return end_to_end(list(played), config.spec)

    def fingerprint(self) -> str | None:
        """Check all that the config names outside itself, and hash it. None if it names nothing."""
        config = self._config
        if config.init_from is not None:
            self.loop_state(config.init_from)
        config.method.consult(config.spec, self)
        digest = hashlib.sha256()
        for file in filter(Path.exists, self._consulted):
            digest.update(file.read_bytes())
        return digest.hexdigest() if self._consulted else None
