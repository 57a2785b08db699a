"""Teams that do not learn: the floor and a yardstick for those that do."""

from mahrl.methods.base import Method
from mahrl.plans import Episodes, Plan
from mahrl.policies.base import Policy
from mahrl.schema import Count, key
from mahrl.spec import Spec


class Baseline(Method):
    episodes: Count = key(100, "Episodes in a generation.")

    def plan(self, spec: Spec) -> Plan:
        return Episodes(teams=1, episodes=self.episodes)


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
