"""Takes one cell to its end. `python -m mahrl.studies.cell` does so for each order on stdin."""

import contextlib
import gc
import json
import os
import pickle
import shutil
import sys
import traceback
from typing import Any, NamedTuple

from mahrl import api
from mahrl.config import yaml_text
from mahrl.config.schema import MAY_CHANGE_ON_RESUME
from mahrl.errors import InputError, RunError
from mahrl.studies.folder import CellRun
from mahrl.system import files, machine, plugins


class Order(NamedTuple):
    folder: str
    config: str  # YAML
    worlds: dict[str, dict[str, Any]]
    trust: bool
    accept_changes: bool
    code: plugins.Code  # as the study read it at its start
    device: str


def carry_out(order: Order) -> None:
    """A failure is written into the cell's folder, and not raised."""
    run = CellRun(order.folder)
    try:
        run.failure_file.unlink(missing_ok=True)
        if run.status != "running":  # else another shard has it
            with plugins.one_version(order.code):
                _train(run, order)
                _score_in_worlds(run, order)
    except Exception as error:
        expected = isinstance(error, InputError | RunError | OSError)
        if not run.is_being_written():
            note_failure(run, str(error) if expected else traceback.format_exc())


def note_failure(run: CellRun, reason: str) -> None:
    run.path.mkdir(parents=True, exist_ok=True)
    files.write_text(run.failure_file, reason.rstrip() + "\n")


def _train(run: CellRun, order: Order) -> None:
    tree = yaml_text.parse(order.config, "cell")
    if not run.config_file.exists():
        if not run.checkpoint_file.exists():  # it was killed while copying its plugin files
            shutil.rmtree(run.path / "plugins", ignore_errors=True)
            run.code_file.unlink(missing_ok=True)
        api.start_run(tree, (), run.path, trust=False, quiet=True)
    elif run.status != "finished":
        settings = [f"{name}={json.dumps(tree[name])}" for name in MAY_CHANGE_ON_RESUME]
        allowed = {"trust": order.trust, "accept_changes": order.accept_changes}
        api.resume(run.path, settings, quiet=True, **allowed)


def _score_in_worlds(run: CellRun, order: Order) -> None:
    scores = run.world_scores(order.worlds)
    for name in order.worlds.keys() - scores.keys():
        changes = [f"{key}={json.dumps(value)}" for key, value in order.worlds[name].items()]
        scores[name] = api.evaluate(
            run.path, changes, trust=order.trust, accept_changes=order.accept_changes
        )
    if order.worlds:
        records = {name: run.world_record(keys) for name, keys in order.worlds.items()}
        stored = {name: {"of": of, "scores": scores[name]} for name, of in records.items()}
        files.write_json(run.worlds_file, stored)


def main(parent: int, cores: int) -> None:
    if not machine.die_with(parent):
        return
    machine.use_at_most(cores)
    gc.set_threshold(100_000)
    # A plugin may print, or read.
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with contextlib.suppress(KeyboardInterrupt):  # the run has written its checkpoint
        while orders.peek():
            carry_out(Order(*pickle.load(orders)))
            gc.collect()
            print("done", file=answers, flush=True)
    sys.stdout.flush()
    os._exit(0)  # unloading torch and numba takes a while


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
