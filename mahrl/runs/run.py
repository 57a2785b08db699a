"""A run as users get it: its folder, and what can be read out of its checkpoint."""

from mahrl.errors import InputError
from mahrl.learners.models.dynamics import Dynamics
from mahrl.learners.models.settings import Modelling
from mahrl.runs.folder import RunFolder
from mahrl.runs.populations import Population, populations_in
from mahrl.runs.team import Team


class Run(RunFolder):
    """A run's folder. Nothing in it names the folder's own place, so it can be moved."""

    @property
    def populations(self) -> dict[str, Population]:
        """By agent, by type, or as "team", at the latest checkpoint; empty if nothing evolves."""
        checkpoint = self.existing(self.path).read_checkpoint()
        return populations_in(checkpoint["loop"]) if checkpoint else {}

    def forward_model(self, *, trust: bool = False) -> Dynamics:
        """What `method.forward_model` had learned at the latest checkpoint."""
        team, checkpoint = Team.read(self.existing(self.path), trust=trust), self.read_checkpoint()
        method, spec = team.method, team.spec
        if not (checkpoint and isinstance(method, Modelling) and method.forward_model):
            raise InputError(f"{self.path} was not trained with method.forward_model")
        learned, groups = checkpoint["loop"]["learned"]["forward_model"], method.groups(spec)
        networks = method.forward_model.networks(spec)
        if learned["weights"].shape != (len(groups), sum(each.size for each in networks)):
            raise InputError(f"{self.path}: its checkpoint's model does not fit its team's keys")
        return Dynamics(spec, groups, networks, learned["weights"], learned["scaler"])
