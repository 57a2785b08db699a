"""TD3 (Fujimoto et al. 2018): DDPG with twin critics, noisy target actions and a delayed actor."""

from mahrl.core.context import Context
from mahrl.learners.common.backend import Tensor, torch
from mahrl.learners.off_policy.ddpg import DDPGLearner, DDPGSettings
from mahrl.learners.off_policy.learner import Batch, Task
from mahrl.learners.off_policy.method import Central, OffPolicy
from mahrl.schema import Amount, Count, key


class TD3Settings(DDPGSettings):
    target_noise: Amount = key(0.2, "Standard deviation of the noise on target actions.")
    target_noise_clip: Amount = key(0.4, "The largest size of that noise.")
    actor_every: Count = key(2, "Critic updates for each actor update.")


class TD3Learner(DDPGLearner):
    settings: TD3Settings
    twins = 2

    def __init__(self, settings: TD3Settings, task: Task, context: Context) -> None:
        super().__init__(settings, task, context)
        self.actor_every = settings.actor_every

    def target(self, batch: Batch, next_q: Tensor) -> Tensor:
        return torch.addcmul(batch.rewards, batch.discounts, next_q.amin(dim=0))

    def smoothed(self, action: Tensor, normal: Tensor) -> Tensor:
        limit = self.settings.target_noise_clip
        noise = (self.settings.target_noise * normal).clamp_(-limit, limit)
        if self.actions.options:  # choices get none
            noise = torch.nn.functional.pad(noise, (0, self.actions.options))
        return noise.add_(action).clamp_(-1, 1)


class TD3(TD3Settings, OffPolicy):
    """Twin delayed DDPG, for bounded Box actions."""

    LEARNER = TD3Learner


class MATD3(Central, TD3):
    """TD3 with critics that read the whole team (Ackermann et al. 2019)."""
