"""Multi-agent, hierarchical, evolutionary reinforcement learning."""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

from mahrl.errors import InputError, Interrupted, RunError

if TYPE_CHECKING:
    from mahrl.api import check, evaluate, export, load, make, render, resume, train
    from mahrl.demos.store import Demonstrations
    from mahrl.evaluation.recording import record
    from mahrl.reports.page import report
    from mahrl.runs.run import Run
    from mahrl.runs.team import Team
    from mahrl.studies.ablation import ablate
    from mahrl.studies.folder import Study

__all__ = [
    "Demonstrations",
    "InputError",
    "Interrupted",
    "Run",
    "RunError",
    "Study",
    "Team",
    "ablate",
    "check",
    "evaluate",
    "export",
    "load",
    "make",
    "record",
    "render",
    "report",
    "resume",
    "train",
]
_HOMES = {
    "Demonstrations": "mahrl.demos.store",
    "record": "mahrl.evaluation.recording",
    "Study": "mahrl.studies.folder",
    "ablate": "mahrl.studies.ablation",
    "report": "mahrl.reports.page",
}

# In a checkout this folder hides the installed package, which alone holds the mapped folders.
__path__ = pkgutil.extend_path(__path__, __name__)


def __getattr__(name: str) -> Any:
    """Import the interface on first use, so that `mahrl --help` and workers start quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'mahrl' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES.get(name, "mahrl.api")), name)


def __dir__() -> list[str]:
    return __all__
