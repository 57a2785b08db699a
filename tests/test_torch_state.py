"""A caller's torch settings neither change a result nor are changed."""

from contextlib import contextmanager
from functools import partial

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import mahrl
from mahrl.system.torch_state import default_torch_state

CONFIG = {
    "workers": 0,
    "domain": {"id": "gymnasium:Pendulum-v1", "max_episode_steps": 8},
    "method": {"id": "acktr", "envs": 2, "steps": 8, "hidden": [32]},
    "budget": {"generations": 3},
    "validation": {"episodes": 1},
    "test": {"episodes": 1, "interval_episodes": 1},
}


@contextmanager
def calling(setter, value, usual):
    setter(value)
    try:
        yield
    finally:
        setter(usual)


def precision(owner, value):
    if not hasattr(torch.backends, "fp32_precision"):
        pytest.skip("needs torch 2.9")
    return calling(partial(setattr, owner(), "fp32_precision"), value, owner().fp32_precision)


STATES = {
    "dtype": lambda: calling(torch.set_default_dtype, torch.float64, torch.float32),
    "default device": lambda: calling(torch.set_default_device, "meta", None),
    "device": lambda: torch.device("meta"),
    "autocast": lambda: torch.autocast("cpu"),
    "inference": torch.inference_mode,
    "precision": lambda: precision(lambda: torch.backends, "ieee"),
    "cpu precision": lambda: precision(lambda: torch.backends.mkldnn.matmul, "bf16"),
    "conv precision": lambda: precision(lambda: torch.backends.cudnn.conv, "ieee"),
    "matmul": lambda: calling(torch.set_float32_matmul_precision, "medium", "highest"),
}


def observed():
    backends = torch.backends
    owners = (backends, backends.mkldnn, backends.cudnn, backends.cuda.matmul)
    owners += (getattr(backends.mkldnn, "matmul", None), getattr(backends.cudnn, "conv", None))
    product = torch.ones(2, 2) @ torch.ones(2, 2)
    precisions = [getattr(each, "fp32_precision", None) for each in owners]
    return product.dtype, product.device, product.is_inference(), precisions


@pytest.fixture(scope="module")
def digest(tmp_path_factory):
    return mahrl.train(CONFIG, out=tmp_path_factory.mktemp("plain"), quiet=True).summary["digest"]


@pytest.mark.parametrize("state", STATES)
def test_a_callers_torch_state_changes_nothing_and_comes_back(state, digest):
    with STATES[state]():
        before = observed()
        run = mahrl.train(CONFIG, ["budget.generations=2"], quiet=True)
        mahrl.resume(run.path, ["budget.generations=3"], quiet=True)
        assert mahrl.evaluate(run.path) == run.summary["test"]
        assert observed() == before
    assert run.summary["digest"] == digest


def test_numpys_products_use_one_thread_and_the_callers_number_comes_back():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        with default_torch_state():
            assert threads() == {1}
        assert 2 in threads()
