"""Runs on a machine that is short of something, and runs that someone else made."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from kills import under_fire
from support import command, outcome, train_small, write_small
from test_plugins import lab, train  # noqa: F401

import mahrl
from mahrl.system import files

OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]
needs_mounts = pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run([*OWN_MOUNTS, "true"]).returncode,
    reason="needs namespaces",
)


def in_a_shell(script, prefix=()):
    mahrl_command = f'mahrl() {{ "{sys.executable}" -P -m mahrl "$@"; }}\n'
    shell = [*prefix, "bash", "-c", mahrl_command + script]
    return subprocess.run(shell, capture_output=True, text=True, timeout=200)


def test_random_kills_end_at_the_unbroken_result():
    longer = ["budget.generations=150"]
    run, killed = under_fire(write_small(), longer, "out", kills=4, seed=3)
    assert killed["main"] > 0
    assert killed["worker"] > 0
    assert outcome(run) == outcome(train_small(*longer))


@needs_mounts
def test_a_full_disk_stops_the_run_with_its_cause_and_loses_nothing():
    keys = "budget.generations=60 checkpoint.generations=2"
    script = f"""mkdir disk; mount -t tmpfs -o size=900k tmpfs disk
        mahrl run {write_small()} {keys} --out disk/run; status=$?
        cp -r disk/run moved; exit $status"""
    done = in_a_shell(script, OWN_MOUNTS)
    assert done.returncode == 1
    assert "No space left on device" in done.stderr
    assert "mahrl resume disk/run" in done.stderr
    assert "Traceback" not in done.stderr
    assert mahrl.Run("moved").read_checkpoint()["loop"]["counters"]["generations"] > 0
    assert outcome(mahrl.resume("moved", quiet=True)) == outcome(train_small(*keys.split()))


@needs_mounts
def test_few_open_files_and_a_tiny_dev_shm_change_nothing(small_run):
    script = f"""mount -t tmpfs -o size=4k tmpfs /dev/shm; ulimit -n 56
        mahrl run {write_small()} workers=9 --out out"""
    done = in_a_shell(script, OWN_MOUNTS)
    assert "leaves room for 2 workers, not 9" in done.stderr
    assert outcome(mahrl.Run("out")) == outcome(small_run)


def test_runs_leave_no_files_open(small_run):
    train_small("workers=1", "budget.generations=1")
    before = psutil.Process().num_fds()
    train_small("workers=1", "checkpoint.generations=1")
    mahrl.evaluate(small_run.path)
    assert psutil.Process().num_fds() == before


def as_another_user(monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(Path("another_user").absolute()))


def test_its_config_is_not_run_again_without_trust(lab, monkeypatch):  # noqa: F811
    run = mahrl.train(lab, quiet=True)
    assert mahrl.train(run.config_file, quiet=True).summary["digest"] == run.summary["digest"]
    as_another_user(monkeypatch)
    Path("imported").unlink()
    status, _, err = command("run", str(run.config_file))
    assert (status, "--trust" in err, Path("imported").exists()) == (2, True, False)
    assert mahrl.train(run.config_file, trust=True, quiet=True).summary["status"] == "finished"


def test_it_cannot_name_a_cluster_a_module_in_a_key_or_a_file_elsewhere(small_run):
    shutil.copytree(small_run.path, "theirs")
    run = mahrl.Run("theirs")
    text = run.config_file.read_text()
    run.config_file.write_text(text.replace("ray_address:", "ray_address: 127.0.0.1:1"))
    for again in (mahrl.resume, lambda folder: mahrl.train(f"{folder}/config.yaml")):
        with pytest.raises(mahrl.InputError, match=r"names a Ray cluster.*--trust"):
            again("theirs")
    assert mahrl.evaluate("theirs") == run.summary["test"]

    run.config_file.write_text(text)
    Path("mine.txt").write_text("mine")
    run.log_file.unlink()
    run.log_file.symlink_to("../mine.txt")
    with pytest.raises(mahrl.InputError, match=r"log\.txt is a link"):
        mahrl.resume("theirs")
    Path("theirs/report.html.partial").symlink_to("../mine.txt")
    mahrl.report("theirs")
    assert Path("mine.txt").read_text() == "mine"

    run = train("gymnasium:FrozenLake-v1", map_name="4x4")
    run.config_file.write_text(run.config_file.read_text().replace("4x4", "my.module:Env"))
    with pytest.raises(mahrl.InputError, match="could be a module or a file: map_name"):
        mahrl.evaluate(run.path)


@pytest.mark.parametrize("fault", ["weights", "skills"])
def test_a_team_file_cannot_send_a_kernel_out_of_bounds(small_run, fault):
    shutil.copytree(small_run.path, "theirs")
    state = files.read_state(file := Path("theirs/team.safetensors"), "team")
    if fault == "weights":
        state["parameters"]["members"] = state["parameters"]["members"][:, :1]
    else:
        state["spec"]["skills"][0]["first_input"] = 10**9
    files.write_state(file, "team", state)
    seen = {"uav_0": np.zeros(8)}
    with pytest.raises((mahrl.InputError, mahrl.RunError), match=r"for 1 networks|is damaged"):
        mahrl.load("theirs").act(seen)
