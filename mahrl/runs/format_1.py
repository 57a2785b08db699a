"""Opens what was stored in format 1, under the settings that it was made with."""

from typing import Any

from mahrl import registry
from mahrl.config.schema import Config
from mahrl.config.sources import Layer
from mahrl.core.arrays import State
from mahrl.domains.external.settings import ExternalSettings
from mahrl.domains.external.switches import is_word
from mahrl.errors import SettingError
from mahrl.learners.on_policy.ppo import PPO
from mahrl.methods.hierarchical import Hierarchical
from mahrl.methods.selectors import Automatic

Tree = dict[str, Any]

# What `true` meant.
_WORDS = {"normalise_observations": "elementwise", "normalise_rewards": "returns"}
# What null, which none of these keys could be, stands in for.
_DEFAULTS = {
    **dict.fromkeys(_WORDS, False),
    "fitness": "max",
    "population_per": "agent",
    "reach": 1.0,
    "lowest_return": -100.0,
    "highest_return": 100.0,
}
_NEW_DOMAIN_KEYS = ("sides", "isolate", "kwargs", "wrappers", "observe")


def is_config(tree: Tree) -> bool:
    """A stored config lists every key, and those of later formats include `play`."""
    return "horizon" in tree and "play" not in tree


def stored_layers(layers: list[Layer]) -> list[Layer]:
    """For the layers of a run's `config.yaml`. It may import the domain's plugin."""
    if not is_config(tree := dict(layers[-1].entries)):
        return layers
    try:
        domain = registry.settings_class("domain", tree["domain"]["id"])
    except SettingError, LookupError, TypeError:
        return layers  # resolving it will say what is wrong
    return [*layers[:-1], Layer.of(layers[-1].source, config(tree, domain))]


def config(tree: Tree, domain: type) -> Tree:
    tree = tree | {"method": method(tree["method"]), "play": tree.get("play", "greedy")}
    tree["validation"] = tree["validation"] | {"most_episodes": tree["validation"]["episodes"]}
    if not issubclass(domain, ExternalSettings):
        return tree
    keys, changes = _for_the_factory(tree["domain"]), _for_the_factory(tree["test"]["domain"])
    blind = {"sides": "one", "isolate": []}
    return tree | {"domain": keys | blind, "test": tree["test"] | {"domain": changes}}


def _for_the_factory(keys: Tree) -> Tree:
    """Every key went to the factory, as it was typed."""
    unread = {k: v for k, v in keys.items() if k.lower() in _NEW_DOMAIN_KEYS or _holds_a_word(v)}
    rest = {name: value for name, value in keys.items() if name not in unread}
    return rest | ({"kwargs": unread} if unread else {})


def _holds_a_word(value: Any) -> bool:
    return any(map(_holds_a_word, value.values())) if isinstance(value, dict) else is_word(value)


def method(keys: Tree) -> Tree:
    keys = _replaced(keys, True, _WORDS)
    if "normalise_observations" in keys and "convolutions" in keys:
        keys["byte_range"] = keys.get("byte_range") or 255
    if {"skills", "selector"} <= keys.keys():
        keys["normalise_observations"] = False
        keys["skills"]["opaque"] = keys["skills"]["rewards"] is not None
    if isinstance(credit := keys.get("credit"), dict) and credit["id"] == "fitness_critic":
        credit["normalise_observations"] = False
    for section in map(keys.get, ("skills", "selector", "learner")):
        if isinstance(section, dict) and {"gamma", "updates_per_frame"} <= section.keys():
            section["normalise_rewards"] = False
    return keys


def _replaced(keys: Tree, given: bool | None, meanings: Tree) -> Tree:
    """A copy in which those keys, at any depth, have their meanings where they were `given`."""
    copy = {}
    for name, value in keys.items():
        inner = _replaced(value, given, meanings) if isinstance(value, dict) else value
        copy[name] = meanings.get(name, inner) if value is given else inner
    return copy


def study_config(resolved: Config) -> Tree:
    """What the keys of a cell gave when its study began."""
    tree, domain, keys = resolved.as_tree(), resolved.domain, resolved.method
    tree["method"] = _replaced(tree["method"], None, _DEFAULTS)
    if "play" not in resolved.model_fields_set:
        del tree["play"]
    if isinstance(keys, PPO) and "entropy" not in keys.model_fields_set:
        tree["method"]["entropy"] = 0.0
    if isinstance(keys, Hierarchical):
        tree["method"]["skills"]["learner"] = keys.skills.learner or "td3"
        if isinstance(keys.selector, Automatic):
            given = keys.selector.model_dump(exclude_unset=True)
            tree["method"]["selector"] = given | {"id": "evolved"}
    if domain.id == "atari" and "sticky" not in domain.model_fields_set:
        tree["domain"]["sticky"] = 0.0
    if isinstance(domain, ExternalSettings):
        for name in {*_NEW_DOMAIN_KEYS} - domain.model_fields_set:
            del tree["domain"][name]
    return config(tree, type(domain))


def team(state: State) -> State:
    return state | {"method": method(state["method"])}


def checkpoint(state: State) -> State:
    loop = dict(state["loop"])
    counters = loop["counters"] = dict(loop["counters"])
    score = counters.pop("kept_score")
    loop["validation"] = {
        "kept": loop.pop("kept"),
        "kept_at": counters.pop("kept_at"),
        "scores": {} if score is None else {"return": score},
        "sampled": [False],
        "played": [],
        "generation": counters.pop("validated_at"),
        "due": counters.pop("validation_due"),
        "cost": 0,
        "held": 0,
    }
    return state | {"loop": loop, "closing": None}
