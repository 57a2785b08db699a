"""The networks that a config can name."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

from pydantic import SerializeAsAny

from mahrl.core.spec import Spec
from mahrl.errors import SettingError
from mahrl.networks.base import Network
from mahrl.networks.dense import Dense
from mahrl.networks.recurrent import Recurrent
from mahrl.schema import Count, Part, Settings, Widths, key, part


class Architecture(Part, ABC):
    """A kind of network, with its own keys."""

    KIND = "network"

    @abstractmethod
    def build(self, inputs: int, hidden: tuple[int, ...], outputs: int) -> Network: ...


class DenseSettings(Architecture):
    """ReLU layers."""

    layer_norm: bool = key(False, "Standardise each hidden layer before its ReLU.")

    def build(self, inputs: int, hidden: tuple[int, ...], outputs: int) -> Network:
        return Dense((inputs, *hidden, outputs), self.layer_norm)


class GRUSettings(Architecture):
    """ReLU layers, then a GRU cell."""

    CELL: ClassVar[Literal["gru", "lstm"]] = "gru"

    units: Count = key(64, "The cell's units.")

    def build(self, inputs: int, hidden: tuple[int, ...], outputs: int) -> Network:
        return Recurrent(self.CELL, (inputs, *hidden), self.units, outputs)


class LSTMSettings(GRUSettings):
    """ReLU layers, then an LSTM cell."""

    CELL = "lstm"


class NetworkSettings(Settings):
    network: SerializeAsAny[Architecture] = part("dense", "The kind of network.")
    hidden: Widths = key((64, 64), "The hidden layers of each network.")

    def build(self, inputs: int, outputs: int) -> Network:
        """Kernels check no bounds, so a user's network is checked here."""
        built = self.network.build(inputs, self.hidden, outputs)
        if not isinstance(built, Network) or not all(isinstance(p, Dense) for p in built.parts):
            reason = f"build gave a {type(built).__name__}, not a Network whose parts are Dense"
            raise SettingError("network", reason)
        if built.outputs != outputs:
            reason = f"its last part has {built.outputs} outputs, and was built for {outputs}"
            raise SettingError("network", reason)
        return built

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        self.check_network(spec)

    def check_network(self, spec: Spec) -> None:
        for outputs in (1, 2):
            self.build(spec.observation_size, outputs)
