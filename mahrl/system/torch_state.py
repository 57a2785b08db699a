"""Keeps a caller's torch settings out of mahrl's arithmetic."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any


@contextmanager
def default_torch_state() -> Iterator[None]:
    """Inside, torch works in exact float32 with gradients on. The caller's settings come back."""
    import torch
    from threadpoolctl import threadpool_limits

    with ExitStack() as stack:
        # Torch's last bits depend on its thread count, and the cores belong to the workers.
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1, "blas"))  # and so do numpy's
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if torch.empty(0).device.type != "cpu":  # only then, since it slows every call
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        _set(stack, torch.backends.mkldnn, enabled=True)
        _set(stack, torch.backends.cudnn, enabled=True, benchmark=False, deterministic=True)
        _full_precision(stack, torch)
        yield


def _full_precision(stack: ExitStack, torch: Any) -> None:
    backends, matmul_precision = torch.backends, "highest"
    with suppress(RuntimeError):  # torch refuses to tell once `fp32_precision` contradicts it
        matmul_precision = torch.get_float32_matmul_precision()
    # One that is unset reads as its parent, so each is read once its parent is unset.
    for parent in (backends, backends.cudnn):
        _set(stack, parent, fp32_precision="none")
    stack.enter_context(backends.mkldnn.flags(None, None, None, fp32_precision="none"))
    mkldnn, cudnn = backends.mkldnn, backends.cudnn
    for operation in (mkldnn.matmul, mkldnn.conv, backends.cuda.matmul, cudnn.conv, cudnn.rnn):
        _set(stack, operation, fp32_precision="ieee")
    if matmul_precision != "highest":
        stack.callback(torch.set_float32_matmul_precision, matmul_precision)
        torch.set_float32_matmul_precision("highest")


def _set(stack: ExitStack, owner: object, **values: object) -> None:
    for name, value in values.items():
        stack.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)
