"""Teams that do not learn: the floor and a yardstick for those that do."""

from mahrl.methods.base import Method, Plan
from mahrl.policies.base import Policy
from mahrl.schema import Count, key
from mahrl.spec import Spec


class Baseline(Method):
    episodes: Count = key(100, "Episodes in a generation.")

    def plan(self) -> Plan:
        return Plan(teams=1, episodes=self.episodes)


class Random(Baseline):
    """Uniformly random actions."""

    def policy(self, spec: Spec) -> Policy:
        from mahrl.policies.baselines import RandomPolicy

        return RandomPolicy(spec)


class Scripted(Baseline):
    """The domain's own script, which sees the whole world."""

    def policy(self, spec: Spec) -> Policy:
        from mahrl.policies.baselines import ScriptedPolicy

        return ScriptedPolicy(spec)
