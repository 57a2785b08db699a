"""PPO with a penalty on its distance from the policy that played (Schulman et al. 2017, eq. 8)."""

from mahrl.learners.on_policy.ppo import MAPPO, PPO, PPOLearner
from mahrl.schema import Amount, key


class PenalisedLearner(PPOLearner):
    def loss(self, now, targets):
        log_ratio = now.log_probabilities - targets.log_probabilities
        kl = log_ratio.exp() - 1 - log_ratio  # an estimate of KL(old, new) that is never negative
        self.log("kl", kl)
        return super().loss(now, targets) + self.settings.kl_weight * kl


class PenalisedPPO(PPO):
    """PPO with a KL penalty."""

    LEARNER = PenalisedLearner

    kl_weight: Amount = key(1.0, "The weight of the KL penalty.")


class PenalisedMAPPO(MAPPO, PenalisedPPO):
    """MAPPO comes first, because the first base class gives the defaults."""
