"""A run's populations, as its latest checkpoint holds them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from mahrl.core.arrays import Doubles, Floats, Ints, State
from mahrl.jobs import Table
from mahrl.populations.ancestry import ORIGINS


class Ancestor(NamedTuple):
    id: int
    born: int  # the number of generations that had been played
    origin: str  # founder, offspring, migrant, newcomer or hall_of_fame
    fitness: float  # in the last generation that it played


@dataclass(frozen=True, eq=False)
class Population:
    """The members that played in the latest generation. Each array has a row for each."""

    genomes: Floats = field(repr=False)  # [members, size]
    fitness: Doubles
    lineage_scores: Doubles = field(repr=False)
    hall_of_fame: list[Floats] = field(repr=False)  # genomes, the best first
    _rows: Ints = field(repr=False)
    _tree: Table = field(repr=False)

    def __len__(self) -> int:
        return len(self.genomes)

    @property
    def ids(self) -> Ints:
        """No two members of a run ever share one."""
        return self._tree["id"][self._rows]

    def lineage(self, member: int) -> list[Ancestor]:
        """The member in that row, then its parent, and so on back to the start of its line."""
        tree, row, line = self._tree, self._rows[member], []
        while row >= 0:
            number, born, origin, fitness = (tree[name][row].item() for name in Ancestor._fields)
            line.append(Ancestor(number, born, ORIGINS[origin], fitness))
            row = tree["parent"][row]
        return line


def populations_in(loop: State) -> dict[str, Population]:
    return {
        name: Population(
            loop["learned"][part]["genomes"][i],
            state["lines"][0, i, :, 0],
            state["lineage"][i, :, 0],
            [famous["genome"] for famous in state["halls"][i]],
            state["ancestry"]["living"][i],
            state["ancestry"]["table"],
        )
        for part, state in loop["optimizers"].items()
        if "ancestry" in state
        for i, name in enumerate(state["populations"])
    }
