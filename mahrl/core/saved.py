"""State that is listed once, for both saving and loading."""

from functools import reduce
from operator import attrgetter
from typing import ClassVar

from mahrl.core.arrays import State


class Saved:
    # Each stored key's attribute, which may be dotted. One with a `load` saves its own state.
    SAVED: ClassVar[dict[str, str]] = {}

    def state(self) -> State:
        """All that a resume needs besides learned parameters."""
        values = {key: attrgetter(name)(self) for key, name in self.SAVED.items()}
        return {k: each.state() if hasattr(each, "load") else each for k, each in values.items()}

    def load(self, state: State) -> None:
        """Go on from `state`."""
        for key, name in self.SAVED.items():
            *owners, last = name.split(".")
            owner = reduce(getattr, owners, self)
            if hasattr(part := getattr(owner, last), "load"):
                part.load(state[key])
            else:
                setattr(owner, last, state[key])
