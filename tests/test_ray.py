"""`executor: ray`, on a real cluster that can reach nothing but itself."""

import shutil
import socket
import subprocess
import sys
from unittest.mock import MagicMock

import pytest
from support import ROOT, configure, train_small, write_small

import mahrl

# With processes of its own too, so that none of Ray's outlives the test or signals anything else.
ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "--pid",
    "--kill-child",
    "--mount-proc",
    "setsid",
]


def can_isolate():
    tools = all(map(shutil.which, ("unshare", "ip")))
    return tools and subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0


@pytest.mark.skipif(not can_isolate(), reason="needs namespaces")
def test_rollouts_and_cells_give_the_pipes_result_even_when_a_node_stops():
    scenario = [*ISOLATED, sys.executable, ROOT / "tests/ray_scenario.py"]
    done = subprocess.run(scenario, capture_output=True, text=True, timeout=280)
    assert done.stdout.endswith("the same\n"), done.stderr[-3000:]


def test_no_cluster_is_started_or_waited_for(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with pytest.raises(mahrl.InputError, match="ray_address: should be the HOST:PORT"):
        train_small("executor=ray", "workers=auto")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"ray_address=127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(mahrl.InputError, match="nothing answers at"):
            train_small("executor=ray", "workers=1", address)
    with pytest.raises(mahrl.InputError, match="workers: 0 runs in this process"):
        train_small("executor=ray")
    assert configure("rover_2uav", "executor=RAY").executor == "ray"


def test_a_cell_on_cuda_asks_for_a_gpu_and_never_waits_for_what_the_cluster_lacks(monkeypatch):
    ray = MagicMock(wait=lambda answers, timeout: (answers, []))
    task = ray.remote.return_value
    task.options.return_value.remote.side_effect = lambda *_: object()
    monkeypatch.setitem(sys.modules, "ray", ray)
    study = {"base": write_small(), "seeds": 1, "grid": {"device": ["cpu", "cuda"]}}

    def ablate(resources, *overrides):
        ray.nodes.return_value = [{"Alive": True, "Resources": resources}]
        mahrl.ablate(study, "s", ["executor=ray", *overrides], quiet=True)

    with pytest.raises(mahrl.InputError, match="no node of the Ray cluster has a GPU"):
        ablate({"CPU": 2})
    with pytest.raises(mahrl.InputError, match="a cell needs 3 CPUs"):
        ablate({"CPU": 2, "GPU": 1}, "workers=3")
    ablate({"CPU": 2, "GPU": 1})
    assert [call.kwargs["num_gpus"] for call in task.options.call_args_list] == [0, 1]
