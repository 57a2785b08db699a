"""A run's forward model, as its latest checkpoint holds it."""

from mahrl.errors import InputError
from mahrl.learners.models.dynamics import Dynamics
from mahrl.learners.models.settings import Modelling
from mahrl.runs.folder import Run
from mahrl.runs.team import Team


def read_dynamics(run: Run, trust: bool) -> Dynamics:
    team, checkpoint = Team.read(run, trust=trust), run.read_checkpoint()
    method, spec = team.method, team.spec
    if not (checkpoint and isinstance(method, Modelling) and method.forward_model):
        raise InputError(f"{run.path} was not trained with method.forward_model")
    learned, groups = checkpoint["loop"]["learned"]["forward_model"], method.groups(spec)
    networks = method.forward_model.networks(spec)
    if learned["weights"].shape != (len(groups), sum(each.size for each in networks)):
        raise InputError(f"{run.path}: its checkpoint's model does not fit its team's keys")
    return Dynamics(spec, groups, networks, learned["weights"], learned["scaler"])
