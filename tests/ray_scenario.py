"""Run by test_ray.py inside a network that has only loopback: a cluster of two nodes."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import psutil
from support import ROOT, SMALL, outcome, wait_for

import mahrl

RAY = ["executor=ray", "ray_address=127.0.0.1:6399", "workers=2"]
SEGMENTS = {
    "domain": {"id": "mine.py:Crowd"},
    "method": {"id": "a2c", "envs": 4, "hidden": [8]},
    "budget": {"generations": 150},
    "checkpoint": {"generations": 5},
}


def node(*options):
    common = "--node-ip-address=127.0.0.1 --num-cpus=1 --object-store-memory=80000000 --block"
    command = [
        Path(sys.executable).with_name("ray"),
        "start",
        *common.split(),
        "--disable-usage-stats",
    ]
    process = psutil.Popen([*command, *options], stdout=subprocess.PIPE, text=True)
    assert any("Ray runtime started" in line for line in process.stdout)
    return process


def stop(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for each in [*process.children(recursive=True), process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()


def stop_midway(process):
    wait_for(Path("cut/checkpoint.previous.safetensors").exists)
    Path("beside.py").unlink()  # the actor that takes over must not need it
    stop(process)


if __name__ == "__main__":
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(dir="/tmp")
        )  # sockets need short paths
        quick = json.dumps({"health_check_period_ms": 500, "health_check_initial_delay_ms": 0})
        head = ["--head", "--port=6399", "--include-dashboard=false", f"--temp-dir={folder}"]
        stack.callback(stop, node(*head, f"--system-config={quick}"))
        stack.callback(stop, second := node("--address=127.0.0.1:6399"))

        Path("small.yaml").write_text(json.dumps(SMALL))
        study = mahrl.ablate({"base": "small.yaml", "seeds": 2}, "s", RAY[:2], quiet=True)
        plain = outcome(mahrl.train(SMALL, quiet=True))
        assert [row["status"] for row in study.results] == ["finished"] * 2
        assert outcome(mahrl.Run("s/runs/base/seed_1")) == plain
        assert outcome(mahrl.train(SMALL, RAY, quiet=True)) == plain

        Path("mine.py").write_text("from beside import Crowd")
        shutil.copy(ROOT / "tests/toys.py", "beside.py")
        whole = mahrl.train(SEGMENTS, ["workers=0"], quiet=True)
        threading.Thread(target=stop_midway, args=[second]).start()
        cut = mahrl.train(SEGMENTS, RAY, "cut", quiet=True)
        assert "a Ray actor failed" in cut.log_file.read_text()
        assert outcome(cut) == outcome(whole)
    print("the same")
