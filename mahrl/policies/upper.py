"""The upper level of the hierarchy, as its policy needs it described."""

from collections.abc import Callable
from typing import NamedTuple

from mahrl.core.arrays import Floats
from mahrl.groups import Groups
from mahrl.networks.base import Network
from mahrl.policies.inputs import Inputs
from mahrl.policies.view import View


class Sampling(NamedTuple):
    unison: float  # the share of training episodes in which agents draw alike
    spell: int  # the steps of a practice


class Upper(NamedTuple):
    """`View.inputs` are the `inputs`; with traces, then those, and the skills' features."""

    scores: Callable[[View], Floats]
    network: Network | None
    network_inputs: int
    groups: Groups  # the agents that use one network
    pooled: bool
    inputs: Inputs
    width: int  # of `View.inputs`
    traced: int  # the observed values that traces follow; 0 without traces
    memory_size: int
    hold: int
    sampling: Sampling | None
