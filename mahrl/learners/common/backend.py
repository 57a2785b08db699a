"""torch, and the modules that need it, each imported when it is first used.

An algorithm's file holds its keys beside its loss. Workers and the check of a config read those
keys, and should not wait seconds for torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["Tensor", "autograd", "optimizers", "torch"]


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        value = vars(self)[attribute] = getattr(importlib.import_module(self._name), attribute)
        return value


if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from mahrl.learners.common import optimizers
    from mahrl.networks import autograd
else:
    Tensor, torch = Any, _LazyModule("torch")
    optimizers = _LazyModule("mahrl.learners.common.optimizers")
    autograd = _LazyModule("mahrl.networks.autograd")
