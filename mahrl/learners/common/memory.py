"""About how much memory learners need."""

from mahrl.core.spec import Spec
from mahrl.learners.models.settings import USUAL_BUFFER, Modelling
from mahrl.networks.base import Network


def learner_bytes(network: Network, learners: int, rows: int) -> int:
    """About what learners need: three networks, each with a target, gradient, moments and trace."""
    return 4 * learners * (15 * network.size + 6 * rows * network.activations)


def model_bytes(method: Modelling, spec: Spec) -> dict[str, int]:
    if not (model := method.forward_model):
        return {}
    learning = sum(
        learner_bytes(each, len(spec.agents), model.batch) for each in model.networks(spec)
    )
    buffer = 2 * (model.buffer or USUAL_BUFFER) * spec.stored_frame_bytes
    return {"method.forward_model.hidden": learning, "method.forward_model.buffer": buffer}
