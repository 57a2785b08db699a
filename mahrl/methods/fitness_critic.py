"""Credit from fitness critics (Rockefeller et al. 2020)."""

from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.learners.models.settings import FitnessCriticSettings
from mahrl.optimizer import Optimizer
from mahrl.populations.credit import Assign, TeamReturn


class FitnessCritic(FitnessCriticSettings, TeamReturn):
    """Each agent's critic learns an episode's return from single steps, and stands in for it."""

    READS_TRANSITIONS = True

    def start(self, spec: Spec, context: Context) -> tuple[Assign, dict[str, Optimizer]]:
        from mahrl.learners.models.fitness_critics import FitnessCritics

        critics = FitnessCritics(self, spec, context)
        return critics.assign, {"fitness_critics": critics}
