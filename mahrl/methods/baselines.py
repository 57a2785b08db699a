"""Teams that do not learn: the floor and a yardstick for those that do."""

from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.learners.common.memory import model_bytes
from mahrl.learners.models.settings import Modelling
from mahrl.methods.base import Method
from mahrl.optimizer import Optimizer
from mahrl.plans import Episodes, Plan
from mahrl.policies.base import Policy
from mahrl.schema import Count, key


class Baseline(Modelling, Method):
    episodes: Count = key(100, "Episodes in a generation.")

    def plan(self, spec: Spec) -> Plan:
        return Episodes(1, self.episodes, recorded=self.episodes if self.forward_model else 0)

    def check_fit(self, spec: Spec) -> None:
        self.check_model(spec.steps, has_first_samples=False)

    def optimizers(self, spec: Spec, context: Context) -> dict[str, Optimizer]:
        if not self.forward_model:
            return {}
        from mahrl.learners.models.forward_model import ForwardModel

        return {"forward_model": ForwardModel(self.forward_model, spec, self.groups(spec), context)}

    def footprint(self, spec: Spec) -> dict[str, int]:
        return model_bytes(self, spec)


class Random(Baseline):
    """Uniformly random actions."""

    def policy(self, spec: Spec) -> Policy:
        from mahrl.policies.baselines import RandomPolicy

        return RandomPolicy(spec)


class Scripted(Baseline):
    """The domain's own script, which sees the whole world."""

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        return None if spec.has_script else "needs a domain with a script of its own"

    def policy(self, spec: Spec) -> Policy:
        from mahrl.policies.baselines import ScriptedPolicy

        return ScriptedPolicy(spec)
