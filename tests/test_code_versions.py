"""A run, a resume and a study each use one version of the user's code."""

import importlib
import json
import shutil
import sys
import tarfile
from pathlib import Path

import psutil
import pytest
from support import ROOT, configure

import mahrl
from mahrl.core.seeds import episode_seeds
from mahrl.jobs import Job
from mahrl.runs.launch import open_executor
from mahrl.system import plugins
from mahrl.system.own_code import Source, imports

ENV = """\
import gymnasium
import numpy as np
{imports}
class Job(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space, max_cycles = gymnasium.spaces.Discrete(2), 1
    def __init__(self, grade="low"):
        self.grade = grade
        {opening}
    def reset(self, seed=None, options=None):
        return np.zeros(1, np.float32), {{}}
    def step(self, action):
        {stepping}
        return np.zeros(1, np.float32), WAGE, True, False, {{}}
"""
BASE = {
    "workers": 0,
    "method": {"id": "random", "episodes": 2},
    "budget": {"generations": 2},
    "validation": {"episodes": 1, "every": 1},
    "test": {"episodes": 2, "interval_episodes": 1},
}
REGISTER = "import gymnasium\ngymnasium.register('Job-v0', 'firm.jobs:Job')"
COMPUTED = "global WAGE; WAGE = importlib.import_module('.'.join(['firm', 'pay'])).WAGE"
COMPILED = """\
import numba
from firm.pay import WAGE as AGREED
WAGE = numba.njit(cache=True)(lambda: AGREED)()"""


def env(imports="from firm.pay import WAGE", opening="", stepping=""):
    return ENV.format(imports=imports, opening=opening, stepping=stepping)


# Each gives an id and the files beside firm/pay.py.
LAYOUTS = {
    "file": ("job.py:Job", {"job.py": env()}),
    "module": ("job:Job", {"job.py": env()}),
    "late import": ("job.py:Job", {"job.py": env("", stepping="from firm.pay import WAGE")}),
    "computed import": ("job.py:Job", {"job.py": env("import importlib", opening=COMPUTED)}),
    "compiled": ("job.py:Job", {"job.py": env(COMPILED)}),
    "registered": (
        "gymnasium:firm:Job-v0",
        {"firm/__init__.py": REGISTER, "firm/jobs.py": env("from .pay import WAGE")},
    ),
}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def pay(wage):
    write({"firm/pay.py": f"WAGE = {wage}"})


def config_of(layout):
    domain, files = LAYOUTS[layout]
    write(files)
    pay(5)
    return BASE | {"domain": {"id": domain}}


def score(run):
    return run.summary["test"]["return"]


@pytest.fixture(autouse=True)
def _forget_modules():
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("firm", "job")]:
        del sys.modules[name]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_edit_to_an_imported_module_reaches_only_what_asks_for_it(layout, caplog):
    config = config_of(layout)
    run = mahrl.train(config, quiet=True)
    assert (run.path / "plugins/modules/firm/pay.py").read_text() == "WAGE = 5"
    pay(1)
    with pytest.raises(mahrl.InputError, match=r"pay\.py has changed"):
        mahrl.resume(run.path)
    assert mahrl.evaluate(run.path)["return"] == score(run) == 5
    assert "using the run's copy of" in caplog.text
    assert mahrl.evaluate(run.path, accept_changes=True)["return"] == 1
    assert "pay.py as it is now" in caplog.text
    assert score(mahrl.train(run.config_file, quiet=True)) == 5
    assert score(mahrl.train(config, quiet=True)) == 1

    frames = run.summary["frames"]
    mahrl.resume(run.path, ["budget.generations=4"], accept_changes=True, quiet=True)
    assert run.summary["validation"]["return"] == score(run) == 1
    first, second = json.loads(run.versions_file.read_text())
    assert (first["frames"], second["frames"]) == (0, frames)
    assert first["versions"]["code"] != second["versions"]["code"]


@pytest.mark.parametrize(("layout", "workers"), [("late import", 1), ("registered", 0)])
def test_a_moved_run_needs_no_originals(layout, workers):
    mahrl.train(config_of(layout), out="run", quiet=True)
    shutil.rmtree("firm")
    Path("job.py").unlink(missing_ok=True)
    shutil.move("run", "moved")
    keys = ["budget.generations=3", f"workers={workers}"]
    assert score(mahrl.resume("moved", keys, quiet=True)) == 5
    assert mahrl.evaluate("moved")["return"] == 5


def test_a_worker_that_starts_after_an_edit_has_the_version_that_the_run_began_with():
    with plugins.one_version():
        executor = open_executor(configure(config_of("module"), "workers=1"))
        try:
            pay(1)
            psutil.Process(executor._workers[0].process.pid).kill()
            executor.submit([Job.greedy({}, episode_seeds(1, "test", 0, 1))])
            assert executor.collect().returns.item() == 5
        finally:
            executor.close()


def test_a_module_that_the_caller_imported_before_an_edit_is_loaded_anew(monkeypatch):
    config = config_of("module")
    monkeypatch.syspath_prepend(Path.cwd())
    assert importlib.import_module("job").WAGE == 5
    pay(1)
    assert score(mahrl.train(config, quiet=True)) == 1
    pay(22)
    assert importlib.reload(sys.modules["firm.pay"]).WAGE == 22


def test_a_study_keeps_the_code_that_it_began_with_and_never_pools_two_versions():
    edit = "open('firm/pay.py', 'w').write('WAGE = 1'); open('job.py', 'a').write('WAGE = 2\\n')"
    config = config_of("file")
    write({"job.py": env(stepping=edit), "base.yaml": json.dumps(config)})
    study = {"base": "base.yaml", "seeds": 2}
    assert [row["return"] for row in mahrl.ablate(study, "s", jobs=1).results] == [5, 5]
    write({"job.py": env(stepping=edit)})
    with pytest.raises(mahrl.InputError, match=r"was run with another .*pay\.py"):
        mahrl.ablate(study | {"seeds": 3}, "s")

    mahrl.resume("s/runs/base/seed_2", accept_changes=True, quiet=True)
    assert [row["status"] for row in mahrl.Study("s").results] == ["finished", "changed"]


def test_the_copy_of_a_module_is_signed_and_checked():
    run = mahrl.train(config_of("module"), quiet=True)
    record = json.loads(run.code_file.read_text())
    record["modules"]["job"]["firm.pay"] = "plugins/modules/job.py"
    run.code_file.write_text(json.dumps(record))
    with pytest.raises(mahrl.InputError, match="--trust"):
        mahrl.evaluate(run.path)

    run = mahrl.train(config_of("module"), quiet=True)
    (run.path / "plugins/modules/firm/pay.py").write_text("WAGE = 9")
    assert mahrl.evaluate(run.path)["return"] == 5
    with pytest.raises(mahrl.InputError, match=r"modules/firm/pay\.py has changed"):
        mahrl.resume(run.path)


def install(version, editable):
    listed = "" if editable else "firm/__init__.py,,\nfirm/jobs.py,,\n"
    write(
        {
            "site/firm/__init__.py": "",
            "site/firm/jobs.py": env("WAGE = 5"),
            "site/the_firm-1.dist-info/METADATA": f"Name: the-firm\nVersion: {version}\n",
            "site/the_firm-1.dist-info/top_level.txt": "firm",
            "site/the_firm-1.dist-info/RECORD": listed,
            "site/the_firm-1.dist-info/entry_points.txt": "[mahrl.domains]\njob = firm.jobs:Job",
        }
    )


@pytest.mark.parametrize("editable", [False, True])
def test_an_installed_package_is_known_by_version_and_an_editable_one_is_copied(
    editable, monkeypatch, caplog
):
    install("1.0", editable)
    monkeypatch.syspath_prepend(Path("site").absolute())
    run = mahrl.train(BASE | {"domain": {"id": "job"}}, quiet=True)
    assert (run.path / "plugins/modules/firm/jobs.py").exists() == editable
    install("1.1", editable)
    mahrl.resume(run.path, quiet=True)
    assert ("the-firm was 1.0 and is now 1.1" in caplog.text) != editable


def test_the_package_behind_a_registered_env_is_recorded():
    domain = {"id": "pettingzoo:mpe/simple_spread_v4", "max_cycles": 1}
    run = mahrl.train(BASE | {"domain": domain}, quiet=True)
    assert "mpe2" in json.loads(run.versions_file.read_text())[0]["versions"]


def test_imports_are_read_from_a_text():
    text = b"""
import a.b, c as d
from . import e
from ..f import g
register("Env-v0", "h.i:Env")
def later(name):
    import_module(f"levels.level_{name}"), import_module(".j", __package__), print("no: module")
if __name__ == "__main__":
    import plotting
"""
    found = set(imports("p.q.r", Source("r.py", text)))
    assert found == {"a.b", "c", "p.q", "p.q.e", "p.f", "p.f.g", "h.i", "levels.*", "p.q.j"}


def test_code_that_differs_from_its_file_is_traced_to_its_own_text():
    pay(5)
    write({"job.py": env(opening="assert grade == 'low'")})
    run = mahrl.train(BASE | {"domain": {"id": "job.py:Job"}}, quiet=True)
    write({"job.py": "\n" * 50})
    with pytest.raises(mahrl.InputError, match="assert grade == 'low'"):
        mahrl.evaluate(run.path, ["domain.grade=high"])


def test_a_cell_of_a_study_in_format_1_is_flagged_once_it_is_extended():
    with tarfile.open(ROOT / "tests/format_1/folders.tar.xz") as archive:
        archive.extractall(filter="data")
    statuses = [row["status"] for row in mahrl.Study("study").results]
    assert statuses == ["finished", "finished", "interrupted", "pending"]
    mahrl.resume("study/runs/ppo/seed_1", ["budget.generations=6"], trust=True, quiet=True)
    assert [row["status"] for row in mahrl.Study("study").results] == ["changed", *statuses[1:]]
