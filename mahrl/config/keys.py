"""Walking the schema: what lies under a key."""

from collections.abc import Iterator
from dataclasses import dataclass
from types import UnionType
from typing import Any, Union, get_args, get_origin

from mahrl import registry
from mahrl.core.schedule import Schedule
from mahrl.schema import Settings, is_part

# Keys of Stable-Baselines3, CleanRL, RLlib and EPyMARL, under ours.
_THEIRS = {
    "rate actor_rate critic_rate": "lr learning_rate",
    "actor_rate": "actor_lr policy_lr",
    "critic_rate": "critic_lr q_lr",
    "batch": "batch_size minibatch_size",
    "method.steps": "n_steps num_steps rollout_fragment_length",
    "method.envs": "n_envs num_envs batch_size_run",
    "method.epochs": "n_epochs num_epochs update_epochs num_sgd_iter",
    "entropy temperature": "ent_coef entropy_coef entropy_coeff",
    "value_weight": "vf_coef vf_loss_coeff",
    "clip": "clip_range clip_coef clip_param eps_clip",
    "gradient_norm": "max_grad_norm grad_clip grad_norm_clip",
    "gae_lambda": "lambda lambda_",
    "buffer": "buffer_size",
    "warmup": "learning_starts",
    "updates_per_frame": "gradient_steps train_freq train_frequency",
    "target_every": "target_update_interval target_network_frequency",
    "actor_every": "policy_delay policy_frequency",
    "hidden": "net_arch hidden_sizes hidden_dim fcnet_hiddens",
    "population": "popsize pop_size population_size",
    "budget.frames": "total_timesteps n_timesteps t_max",
    "domain.id": "env env_id env_name",
    "method.id": "algo algorithm",
    "workers": "num_workers num_env_runners",
}
OTHER_LIBRARIES = {name: ours for ours, theirs in _THEIRS.items() for name in theirs.split()}


@dataclass(frozen=True)
class Named:
    """A mapping whose keys the user chooses."""

    entries: Shape


class Free:
    """Someone else's keys: any names, any values, nested or not."""


# None is a plain value.
Shape = type[Settings] | Named | Free | None


def shape_of(annotation: Any) -> Shape:
    if get_origin(annotation) is dict:
        return Named(shape_of(get_args(annotation)[1]))
    options = (
        get_args(annotation) if get_origin(annotation) in (UnionType, Union) else (annotation,)
    )
    for option in options:
        if get_origin(option) is None and isinstance(option, type) and issubclass(option, Settings):
            return option
    return None


def dotted_keys(settings: type[Settings], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every key under a section with its pydantic field, parents first.

    Under a part come the keys of its default.
    """
    for name, field in settings.model_fields.items():
        yield prefix + name, field
        shape, under = shape_of(field.annotation), f"{prefix}{name}."
        if is_part(shape) and not field.is_required():
            shape = registry.settings_class(shape.KIND, field.default)
        if isinstance(shape, Named):
            shape, under = shape.entries, f"{under}NAME."
        if isinstance(shape, type) and shape is not Schedule:  # every rate has the same keys
            yield from dotted_keys(shape, under)
