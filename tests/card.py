"""A stand-in for a GPU. It computes on the CPU, and refuses what a card would refuse."""

from collections import Counter

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

MAY_MIX = ("copy_", "__getitem__", "__setitem__")


class OnCard(torch.Tensor):
    is_cpu, device = False, torch.device("cuda")


def is_card(value):
    return isinstance(value, str | torch.device) and str(value) == "cuda"


class Card(TorchFunctionMode):
    """`trips` counts the copies "up" to it and "down" from it."""

    def __init__(self):
        super().__init__()
        self.trips = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if any(map(is_card, [*args, kwargs.get("device")])):
            given = ["cpu" if is_card(each) else each for each in args]
            made = function(*given, **{k: "cpu" if is_card(v) else v for k, v in kwargs.items()})
            self.trips["up"] += name in ("to", "tensor", "as_tensor") and type(made) is not OnCard
            return made if type(made) is OnCard else made.clone().as_subclass(OnCard)
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        places = {type(each) for each in tensors if each.dim() or type(each) is OnCard}
        if OnCard in places:
            assert len(places) == 1 or (name in MAY_MIX and type(args[0]) is OnCard), (
                f"{name} mixes devices"
            )
            self.trips["down"] += name in ("numpy", "tolist", "item", "__bool__")
            if name == "numpy":
                assert kwargs.get("force"), "a tensor on the card has no numpy view"
                return function(*args, **kwargs).copy()
        return function(*args, **kwargs)
