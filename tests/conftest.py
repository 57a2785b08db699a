import pytest
from support import SMALL

import mahrl
from mahrl import registry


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
