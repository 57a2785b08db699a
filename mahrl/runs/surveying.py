"""Has a worker survey someone else's domain before it is used, and heeds what that finds."""

import logging
from dataclasses import replace

import numpy as np

from mahrl import registry
from mahrl.config.resolve import check
from mahrl.config.schema import Config
from mahrl.core.findings import Findings
from mahrl.core.spec import Spec
from mahrl.domains.sides import named
from mahrl.errors import InputError, RunError, as_input_error
from mahrl.jobs import Job
from mahrl.rollout.executor import Executor

log = logging.getLogger(__name__)

NOT_REPEATABLE = (
    "the domain gave another episode for the same seed and actions, so this run cannot be "
    "repeated. reset(seed=...) should decide all of an episode's randomness"
)
DEPENDS_ON_BATCH = (
    "in this env an episode depends on its whole batch, so this run will differ with other "
    "workers, or after a resume"
)


def is_needed(config: Config) -> bool:
    return config.domain.id not in registry.CATALOGUE["domain"]


def begin(config: Config, executor: Executor, trained: Spec | None) -> bool:
    """Returns whether there is a survey to `heed`. A team that is `trained` keeps its sides."""
    if is_needed(config):
        job = Job.greedy({}, np.zeros(1, np.uint64))
        executor.submit([replace(job, survey="repeats" if trained else "sides")])
    return is_needed(config)


def heed(config: Config, executor: Executor, trained: Spec | None, *, training: bool) -> Config:
    try:
        findings = executor.collect().findings
    except RunError as error:
        if not training:
            raise
        return config.given(Findings(fault=str(error)))  # the run fails once it has a folder
    assert findings
    if findings.refusal:
        raise InputError(findings.refusal)
    if trained and trained.sides:
        findings = replace(findings, sides=named(trained.sides, trained))
    with as_input_error():
        check(config := config.given(findings), training)
    if not findings.is_repeatable:
        log.warning(DEPENDS_ON_BATCH if findings.is_batch else NOT_REPEATABLE)
    return config


def remarks(config: Config) -> list[str]:
    """What a run tells its user of the survey."""
    lines = [f"The domain: {line}" for line in config.findings.mends()] if config.findings else []
    if config.spec.sides:
        sides = named(config.spec.sides, config.spec)
        lines.append(f"Opposed sides, each with its own return: {', '.join(sides)}")
    return lines
