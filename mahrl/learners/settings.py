"""The keys of the gradient learners."""

from typing import Literal

import numpy as np

from mahrl.arrays import Ints
from mahrl.networks.dense import Dense
from mahrl.schema import Amount, Count, Positive, Settings, Share, Whole, Widths, key
from mahrl.spec import Spec


class TD3Settings(Settings):
    hidden: Widths = key((32, 32), "The hidden layers of actors and critics.")
    gamma: Share = key(0.5, "The discount.")
    batch: Count = key(128, "Transitions in each learner's update.")
    actor_rate: Positive = key(1e-3, "The actors' learning rate (Adam).")
    critic_rate: Positive = key(3e-3, "The critics' learning rate (Adam).")
    tau: Share = key(0.02, "How far the target networks move at each actor update.")
    target_noise: Amount = key(0.2, "Standard deviation of the noise on target actions.")
    target_noise_clip: Amount = key(0.4, "The largest size of that noise.")
    saturation_penalty: Amount = key(
        0.01, "The cost of the actor's squared outputs before tanh, where it could otherwise stick."
    )
    actor_every: Count = key(2, "Critic updates for each actor update.")

    def actor(self, inputs: int, actions: int) -> Dense:
        return Dense((inputs, *self.hidden, actions))

    def critic(self, inputs: int, actions: int) -> Dense:
        return Dense((inputs + actions, *self.hidden, 1))


class SkillSettings(TD3Settings):
    learner: Literal["td3"] = key("td3", "How skills learn.")
    shared_by: Literal["all", "type"] = key(
        "all", "One set of skills for all agents, or one for each agent type."
    )
    recorded_episodes: Count = key(
        1, "How many of each team's episodes explore and enter the replay buffer."
    )
    noise: Amount = key(0.3, "Standard deviation of the noise on actions in those episodes.")
    buffer: Count = key(50_000, "Frames that the replay buffer holds.")
    reward_scale: Positive = key(1.0, "Skill rewards are multiplied by this.")
    first_updates: Whole = key(600, "Extra updates, made as soon as the buffer has data.")
    updates_per_frame: Amount = key(0.0005, "Updates for each training frame.")

    def sets(self, spec: Spec) -> tuple[list[str], Ints]:
        """The prefix for each set's skill names, and [agents] the set that each agent uses."""
        if self.shared_by == "all":
            return [""], np.zeros(len(spec.agents), np.int64)
        kinds = list(dict.fromkeys(spec.kinds))
        return [f"{kind}/" for kind in kinds], np.array([kinds.index(kind) for kind in spec.kinds])

    def memory(self, spec: Spec) -> dict[str, int]:
        learners = len(self.sets(spec)[0]) * len(spec.skills)
        critic = self.critic(spec.skill_inputs, spec.action_size)
        # Three networks, each with a target, a gradient and Adam's two moments.
        floats = 15 * critic.size + 6 * self.batch * sum(critic.widths)
        return {
            "method.skills.buffer": self.buffer * spec.frame_bytes,
            "method.skills.hidden, method.skills.batch": 4 * learners * floats,
        }
