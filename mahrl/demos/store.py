"""A folder of demonstrations: one file for each episode, replaced whole or not at all."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from mahrl.core.spec import Spec
from mahrl.errors import InputError
from mahrl.jobs import Table, join_tables
from mahrl.replay.planes import unpacked_rows
from mahrl.system import files
from mahrl.system.files import Location

KIND = "demonstration"


@dataclass(frozen=True, repr=False)
class Demonstration:
    domain: str  # its `title`
    source: str  # keyboard, script, random, or a run's name
    date: str
    seconds: float
    finished: bool  # whether the episode ran to its own end
    seed: int
    spec: Spec
    frames: Table  # its transitions, with pictures packed. The last one always ends the episode.

    def entry(self) -> dict[str, Any]:
        """Its row in the catalogue."""
        rewards, acted = self.frames["rewards"], self.frames["acted"]
        played = {
            "return": rewards.sum().item() / acted.any(axis=0).sum().item(),
            "length": len(acted),
        }
        when = {"seconds": self.seconds, "date": self.date, "finished": self.finished}
        return {"domain": self.domain, "source": self.source} | played | when

    def misfit(self, domain: str, spec: Spec) -> str | None:
        """Why it could not have been played in that domain, if it could not."""
        if self.domain != domain:
            return f"it was recorded in {self.domain}, not {domain}"
        return replace(self.spec, skills=()).mismatch(replace(spec, skills=()))


class Demonstrations:
    """Episodes are numbered from 0 in the order of recording."""

    def __init__(self, path: Location) -> None:
        self.path = Path(path).expanduser()

    def __repr__(self) -> str:
        return f"Demonstrations({str(self.path)!r})"

    def file(self, number: int) -> Path:
        return self.path / f"episode_{number:05}.safetensors"

    def numbers(self) -> list[int]:
        stems = (
            file.stem.removeprefix("episode_") for file in self.path.glob("episode_*.safetensors")
        )
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    def _existing(self) -> list[int]:
        if not (numbers := self.numbers()):
            reason = "it holds no episodes" if self.path.is_dir() else "there is no such folder"
            raise InputError(f"{self.path} is not a folder of demonstrations: {reason}")
        return numbers

    def write(self, number: int, episode: Demonstration) -> None:
        files.write_state(self.file(number), KIND, vars(episode) | {"spec": asdict(episode.spec)})

    def read(self, number: int) -> Demonstration:
        if not self.file(number).exists():
            known = self._existing()
            raise InputError(
                f"{self.path} has no episode {number}; it has {known[0]} to {known[-1]}"
            )
        state = files.read_state(self.file(number), KIND)
        state["spec"] = TypeAdapter(Spec).validate_python(state["spec"])
        return Demonstration(**state)

    def read_for(self, number: int, domain: str, spec: Spec) -> Demonstration:
        episode = self.read(number)
        if reason := episode.misfit(domain, spec):
            raise InputError(f"{self.file(number)} does not fit this run: {reason}")
        return episode

    def picked(self, episodes: int | tuple[int, ...] | None) -> list[int]:
        """All, the first so many, or those listed."""
        numbers = self._existing()
        if isinstance(episodes, int) and episodes > len(numbers):
            raise InputError(f"{self.path} has only {len(numbers)} episodes, not {episodes}")
        return list(episodes) if isinstance(episodes, tuple) else numbers[:episodes]

    def catalogue(self) -> list[dict[str, Any]]:
        """A row for each episode. One that cannot be read has only "episode" and "problem"."""
        rows = []
        for number in self._existing():
            try:
                rows.append({"episode": number} | self.read(number).entry())
            except InputError as error:
                rows.append({"episode": number, "problem": str(error)})
        return rows


def end_to_end(episodes: list[Demonstration], spec: Spec) -> Table:
    """Their frames in one table. States and skill rewards are kept if they suit `spec`."""
    unwanted = set()
    for each in episodes:
        if each.spec.state_size != spec.state_size:
            unwanted |= {"states", "next_states"}
        if each.spec.skill_names != spec.skill_names:
            unwanted |= {"skill_rewards", "next_skill_mask"}
    tables = [{k: v for k, v in each.frames.items() if k not in unwanted} for each in episodes]
    if len({table["observations"].dtype for table in tables}) > 1:
        tables = [unpacked_rows(table, slice(None)) for table in tables]
    return join_tables(tables)


def as_lines(catalogue: list[dict[str, Any]]) -> list[str]:
    """A table of plain text."""
    names = ["episode", "domain", "source", "return", "length", "seconds", "date", "finished"]

    def text(value: Any) -> str:
        return f"{value:.5g}" if isinstance(value, float) else repr(str(value))[1:-1]

    rows = [names, *([text(row[name]) for name in row] for row in catalogue)]
    widths = [
        max(map(len, column)) for column in zip(*(r for r in rows if len(r) > 2), strict=True)
    ]
    return ["  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows]
