"""Gathers what a run needs, in an order that keeps start-up short and leaves nothing behind."""

import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from mahrl.config.schema import Config
from mahrl.core.arrays import State
from mahrl.core.spec import Spec
from mahrl.errors import InputError, Interrupted, RunError
from mahrl.loop import Loop
from mahrl.policies.base import Policy
from mahrl.rollout.cluster import RayExecutor
from mahrl.rollout.executor import Executor, InlineExecutor
from mahrl.rollout.pipes import PipeExecutor
from mahrl.rollout.player import Player
from mahrl.runs import code, surveying, versions
from mahrl.runs.folder import RunFolder
from mahrl.runs.progress import Reporter
from mahrl.runs.signals import stop_requests
from mahrl.system.machine import cores, keep_freed_memory
from mahrl.system.torch_state import default_torch_state

_CODE_NOTE = "# code: "


def open_executor(
    config: Config,
    make_policy: Callable[[Spec], Policy] | None = None,
    named: dict[str, Any] | None = None,
) -> Executor:
    """For another policy than the method's own, `named` holds the keys that name its plugins."""
    used = code.named_by(config.as_tree() | (named or {}))
    player = Player(make_policy or config.method.policy, config.spec, config.worlds, used)
    if config.executor == "ray":
        if config.workers == 0:
            raise InputError("workers: 0 runs in this process; with executor: ray, set it to auto")
        given = None if config.workers == "auto" else config.workers
        useful = max(_useful_workers(config, sys.maxsize), 1)
        return RayExecutor(player, config.ray_address, given, useful, config.worker_timeout)
    workers = _useful_workers(config, cores()) if config.workers == "auto" else config.workers
    if workers:
        return PipeExecutor(player, workers, config.worker_timeout)
    return InlineExecutor(player, config.worker_timeout)


def _useful_workers(config: Config, cores: int) -> int:
    plan, world = config.plan(), config.worlds["train"]
    if "__main__:" in str(config.as_tree()):  # a script's or notebook's own code lives only here
        return 0
    if world.WANTS_WORKERS:
        return min(cores, plan.teams * plan.episodes)
    jobs = plan.teams * -(-plan.episodes // world.batch_episodes(config.spec))
    return workers if (workers := min(cores, jobs)) > 1 else 0


@contextmanager
def prepared(config: Config, trained: Spec | None = None) -> Iterator[Loop]:
    """The loop at its start. Workers come first, and survey while this process imports torch.

    A run that resumes gives the spec that it has `trained` under.
    """
    with ExitStack() as stack:
        executor = stack.enter_context(closing(open_executor(config)))
        is_surveyed = surveying.begin(config, executor, trained)
        import torch

        if config.device == "cuda" and not torch.cuda.is_available():
            raise InputError("device: torch finds no CUDA device on this machine; use device=cpu")
        if is_surveyed:
            before, config = config.spec, surveying.heed(config, executor, trained, training=True)
            if config.spec.sides != before.sides or (config.findings and config.findings.isolate):
                stack.close()
                executor = stack.enter_context(closing(open_executor(config)))
        keep_freed_memory()
        with default_torch_state():
            yield Loop(config, executor)


def conduct(
    run: RunFolder,
    loop: Loop,
    checkpoint: State | None,
    mine: bool,
    quiet: bool,
    *,
    accept_changes: bool = False,
    remarks: Iterable[str] = (),
) -> None:
    """Train in a folder whose lock the caller holds. `mine` says that this user made the run."""
    from mahrl.runs.trainer import Trainer  # its TensorBoard writer imports torch

    with ExitStack() as stack:
        stop, tree = stack.enter_context(stop_requests()), loop.config.as_tree()
        software, was_edited = versions.present(tree), bool(code.edited_file(run, tree))
        # A checkpoint notes the code that scored its kept team, so that no kill can part the two.
        note = f"{_CODE_NOTE}{software['code']}\n"
        stored = code.write_config(run, tree, mine) + note
        reporter = stack.enter_context(closing(Reporter(run.log_file, quiet)))
        trainer = Trainer(run, loop, stored, checkpoint, reporter)
        has_other_packages = versions.warn_of_changes(run, software)
        versions.record(run, software, loop.counters.frames)
        verb = f"Resuming from frame {loop.counters.frames:,}" if checkpoint else "Training"
        board = run.path.parent if run.path.parent.name == "runs" else run.path
        reporter.say(f"{verb} in {run.path}")
        reporter.say(f"Watch with: tensorboard --logdir {shlex.quote(str(board))}")
        for remark in (*surveying.remarks(loop.config), *remarks):
            reporter.say(remark)
        again = f"mahrl resume {shlex.quote(str(run.path))}"
        try:
            if checkpoint:
                if _CODE_NOTE in checkpoint["config"]:
                    was_edited = not checkpoint["config"].endswith(note)
                if was_edited or (accept_changes and has_other_packages):
                    reporter.say("The code has changed, so the kept team is validated afresh")
                    loop.rescore_kept()
            trainer.train(stop)
        except OSError as error:
            stopped = f"the run stopped: {error}. Its last checkpoint stands"
            raise RunError(f"{stopped}; mend the cause, then: {again}") from error
        except KeyboardInterrupt as interrupt:
            raise Interrupted(
                f"{str(interrupt) or 'interrupted'}; continue with: {again}"
            ) from None
