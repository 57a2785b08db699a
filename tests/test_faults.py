import array
import fcntl
import signal
import termios
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import (
    SMALL,
    board_steps,
    command,
    configure,
    outcome,
    start_command,
    train_small,
    wait_for,
    write_small,
)

import mahrl
from mahrl.jobs import Job
from mahrl.runs.launch import open_executor

pytestmark = pytest.mark.usefixtures("faulty_domain")

FAULTY = SMALL | {"domain": SMALL["domain"] | {"id": "faulty"}}
REGISTER = (
    "from mahrl import registry; registry.CATALOGUE['domain']['faulty'] = 'faulty:FaultySettings'"
)


def plan_faults(letters):
    Path("faults").write_text("." * 9 + letters)  # the first generations go well
    Path("faulty.yaml").write_text(repr(FAULTY))


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_workers_that_die_raise_or_hang_are_replaced_with_the_same_result(small_run, caplog):
    plan_faults("k.....r.....h")
    run = mahrl.train(FAULTY, ["workers=2", "worker_timeout=4"], quiet=True)
    assert outcome(run) == outcome(small_run)
    for fate in ("signal 9", "status 1", "no answer in 4 s"):
        assert fate in caplog.text
    assert not psutil.Process().children()


def test_a_repeated_failure_ends_the_run_with_the_traceback_and_a_usable_checkpoint(small_run):
    plan_faults("rrr")
    status, _, err = command("run", "faulty.yaml", "workers=1", "--out", "out", prelude=REGISTER)
    assert status == 1
    assert 'faulty.py", line' in err
    assert "ZeroDivisionError: the wheel came off" in err
    assert mahrl.Run("out").summary["status"] == "failed"
    assert outcome(mahrl.resume("out", ["workers=0"], quiet=True)) == outcome(small_run)


def test_a_repeated_hang_shows_where_the_worker_stood(small_run):
    plan_faults("hhh")
    with pytest.raises(mahrl.RunError, match=r'(?s)no answer.*faulty\.py", line \d+ in step'):
        mahrl.train(FAULTY, ["workers=1", "worker_timeout=2"], quiet=True)
    assert not psutil.Process().children()


def test_non_finite_fitness_stops_the_run_and_spares_the_checkpoint(small_run):
    plan_faults("n")
    with pytest.raises(mahrl.RunError, match="non-finite fitness: uav_1's return"):
        mahrl.train(FAULTY, ["checkpoint.generations=1"], "out", quiet=True)
    assert mahrl.Run("out").summary["generations"] == 2
    assert outcome(mahrl.resume("out", quiet=True)) == outcome(small_run)


def test_a_non_finite_loss_stops_the_run_and_spares_the_checkpoint():
    with pytest.raises(mahrl.RunError, match="skill go_to_A has a non-finite loss"):
        train_small("method.skills.reward_scale=1e30", "checkpoint.generations=1", out="out")
    assert mahrl.Run("out").read_checkpoint()["loop"]["counters"]["generations"] == 1
    assert "non-finite loss" in mahrl.Run("out").summary["error"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_checkpoints_the_run_and_a_second_writer_is_refused(number):
    process = start_command("run", write_small(), "budget.generations=1e9", "--out", "out")
    run = mahrl.Run("out")
    wait_for(lambda: len(run.team_frames()) > 1)
    with pytest.raises(mahrl.InputError, match="in use by another run"):
        mahrl.resume("out")
    process.send_signal(number)
    assert "continue with: mahrl resume out" in process.communicate()[1]
    assert (process.returncode, run.summary["status"]) == (130, "interrupted")
    assert run.summary["generations"] == run.metrics[-1]["generation"] > 0

    budget = f"budget.generations={run.summary['generations'] + 2}"
    assert outcome(mahrl.resume("out", [budget], quiet=True)) == outcome(train_small(budget))


KILL_IN_A_CHECKPOINT = """
import os, pathlib
real, calls = pathlib.Path.{method}, []
def fatal(path, argument):
    if path.name == "checkpoint.safetensors.partial":
        calls.append(1)
        if len(calls) == {call}:
            if isinstance(argument, bytes):
                real(path, argument[: len(argument) // 2])
            os.kill(os.getpid(), 9)
    return real(path, argument)
pathlib.Path.{method} = fatal
"""


@pytest.mark.parametrize(
    ("method", "call"), [("write_bytes", 1), ("write_bytes", 3), ("replace", 3)]
)
def test_kill_9_in_the_middle_of_a_checkpoint_loses_nothing(small_run, method, call):
    prelude = KILL_IN_A_CHECKPOINT.format(method=method, call=call)
    arguments = "run", write_small(), "checkpoint.generations=3", "--out", "out"
    assert command(*arguments, prelude=prelude)[0] == -9
    run = mahrl.resume("out", quiet=True)
    assert outcome(run) == outcome(small_run)
    assert all(steps == sorted(set(steps)) for steps in board_steps(run).values())
    assert not list(run.path.rglob("*.partial"))


def test_nothing_outlives_a_killed_run_even_with_a_worker_hanging():
    plan_faults("h")
    process = start_command("run", "faulty.yaml", "workers=2", prelude=REGISTER)
    wait_for(Path("hanging").exists)
    main = psutil.Process(process.pid)
    workers = main.children(recursive=True)
    assert len(workers) == 2
    assert not [each for each in main.memory_maps() if each.path.startswith("/dev/shm")]
    process.kill()
    wait_for(lambda: all(map(is_gone, workers)), seconds=10)
    process.communicate()


def test_results_do_not_overwrite_a_greeting_that_is_still_unread():
    config = configure(SMALL, "method.id=random", "workers=1")
    with closing(open_executor(config)) as executor:
        executor.submit([Job.greedy({}, np.uint64([1, 2]))])
        pipe, waiting = executor._workers[0].inbox.pipe, array.array("i", [0])
        # Two envelopes.
        wait_for(lambda: not fcntl.ioctl(pipe, termios.FIONREAD, waiting) and waiting[0] == 48)
        assert len(executor.collect().returns) == 2
