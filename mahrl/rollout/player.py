"""What executors call to play a job."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mahrl.domains.base import Domain, DomainSettings
from mahrl.jobs import Job, Result
from mahrl.policies.base import Policy
from mahrl.rollout.lockstep import roll_out
from mahrl.spec import Spec


@dataclass
class Player:
    """It travels to workers as settings, and builds its worlds where it lands."""

    make_policy: Callable[[Spec], Policy]
    worlds: dict[str, DomainSettings]
    _built: dict[str, tuple[Policy, Domain]] = field(default_factory=dict)

    def __call__(self, job: Job) -> Result:
        if job.world not in self._built:
            domain = self.worlds[job.world].build()
            self._built[job.world] = self.make_policy(domain.spec), domain
        return roll_out(job, *self._built[job.world])
