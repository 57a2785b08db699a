"""What a run finds out about someone else's environment by playing it at random."""

from dataclasses import dataclass
from typing import Literal

Isolated = Literal["numpy", "random", "numba", "torch", "episodes"]


@dataclass(frozen=True)
class Findings:
    isolate: tuple[Isolated, ...] = ()
    is_repeatable: bool = True
    # Each side's types or agents; "one" if all cooperate; None if the rewards did not show.
    sides: dict[str, tuple[str, ...]] | Literal["one"] | None = None
    pays_all_alike: bool = False
    has_masks_in_infos: bool = False
    left_out: tuple[str, ...] = ()  # the text in its observations
    is_batch: bool = False  # one env steps many episodes
    refusal: str | None = None  # why no run could be trusted
    fault: str | None = None  # if the env failed before the survey was done

    def mends(self) -> list[str]:
        """What a run does about them, in words."""
        generators = [name for name in self.isolate if name != "episodes"]
        lines = {
            f"it draws from the global generator of {' and '.join(generators)}, so each copy is "
            "given its own": bool(generators),
            "it keeps something from one episode to the next, so each episode is given a new "
            "copy": "episodes" in self.isolate,
            f"its observations' {' and '.join(self.left_out)} is text, which no network reads, so "
            "it is left out": bool(self.left_out),
        }
        return [line for line, applies in lines.items() if applies]
