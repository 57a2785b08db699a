import gc
import os
import pickle

import pytest
from support import SMALL

import mahrl
from mahrl import registry
from mahrl.jobs import Result
from mahrl.rollout import survey
from mahrl.rollout.executor import Executor
from mahrl.rollout.player import Player
from mahrl.runs import launch

gc.set_threshold(100_000)  # as the command does


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def _keep_out_of_the_users_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def small_run(tmp_path_factory):
    """A finished run that tests may read but not change."""
    return mahrl.train(SMALL, out=tmp_path_factory.mktemp("small"), quiet=True)


@pytest.fixture
def faulty_domain(monkeypatch):
    monkeypatch.setitem(registry.CATALOGUE["domain"], "faulty", "faulty:FaultySettings")


@pytest.fixture(autouse=True, scope="session")
def _skip_what_no_test_sees():
    """Waiting for the disk, and surveying the same well-behaved toy for every run."""
    found, real = {}, survey.survey

    def once(settings, infers_sides=True):
        if not settings.id.startswith("toys:") or "fault" in (settings.model_extra or ()):
            return real(settings, infers_sides)
        if (key := repr((settings.as_tree(), settings.spec(), infers_sides))) not in found:
            found[key] = real(settings, infers_sides)
        return found[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        patch.setattr(survey, "survey", once)
        yield


def copied(value):
    return pickle.loads(pickle.dumps(value))


class PlayersInProcess(Executor):
    """Like workers, each has its own copy of everything, and gets every nth job."""

    def __init__(self, player, workers, timeout):
        self.width = workers
        self.players = [Player(*copied(player._recipe), player._code) for _ in range(workers)]

    def submit(self, jobs):
        self.jobs = copied(jobs)

    def collect(self):
        results = (self.players[n % self.width](job) for n, job in enumerate(self.jobs))
        return Result.join([*map(copied, results)])

    def close(self):
        for player in self.players:
            player.close()


@pytest.fixture
def _workers_in_process(monkeypatch):
    """For tests of methods, not of processes. A real worker takes a second to import numba."""
    monkeypatch.setattr(launch, "PipeExecutor", PlayersInProcess)
