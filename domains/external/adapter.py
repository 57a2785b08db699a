"""Steps a batch of PettingZoo environments, and checks all that they return."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mahrl.core.arrays import Array, Flags, Floats, Ints, Seeds
from mahrl.core.spec import Spec
from mahrl.domains.base import Domain, returns_by_agent
from mahrl.domains.external.interface import WAITING, MisfitError, from_reset, from_step
from mahrl.errors import RunError, suggest, with_traceback
from mahrl.jobs import Table
from mahrl.system import plugins
from mahrl.system.crash_context import CRASH_CONTEXT

if TYPE_CHECKING:
    from mahrl.domains.external.settings import ExternalSettings, SkillSources

ENDLESS_STEPS = 100_000  # an episode this long, in an env that states no limit, is an error

_NO_INFO: Mapping[str, Any] = {}


class Adapter(Domain):
    def __init__(self, settings: ExternalSettings, spec: Spec, skills: SkillSources) -> None:
        super().__init__(spec)
        self._settings = settings
        self._envs = [self._open()]
        self.agents_may_leave = len(spec.agents) > 1
        self.has_masks_in_infos = False  # so far
        self._slots = {agent: i for i, agent in enumerate(self._envs[0].possible_agents)}
        self._skill_function = plugins.load(skills.function) if skills.function else None
        self._reads_skills = skills.infos
        self._skills = {skill.name: i for i, skill in enumerate(spec.skills)}
        self.unlisted_skills: dict[str, None] = {}  # those seen while the spec lists none

    def _open(self) -> Any:
        try:
            return self._settings.open_isolated()
        except (Exception, SystemExit) as error:
            reason = f"another copy could not be opened: {with_traceback(error)}"
            raise RunError(f"domain {self._settings.id}: {reason}") from None

    def prepare(self, recorded: Flags, most_steps: int | None = None) -> None:
        super().prepare(recorded)
        self._envs += [self._open() for _ in range(len(recorded) - len(self._envs))]
        self._most_steps = min(
            filter(None, (most_steps, self._settings.max_episode_steps)), default=0
        )
        self._acting: list[list[Any]] = [[] for _ in recorded]
        self._seen: list[Any] = [None] * len(recorded)  # only for the skill function
        self._metrics: list[dict[str, dict[int, float]]] = [{} for _ in recorded]
        self._returns = np.zeros(self.rewards.shape)
        self._states = np.zeros((len(recorded), self.spec.state_size), np.float32)

    def start(self, episodes: Ints, seeds: Seeds, options: dict[str, Any] | None = None) -> None:
        super().start(episodes, seeds, options)
        self.took_part[episodes], self._returns[episodes], self.observations[episodes] = False, 0, 0
        CRASH_CONTEXT.label(self._name(self.spec.agents))
        for episode, seed in zip(episodes.tolist(), seeds.tolist(), strict=True):
            env, self._metrics[episode] = self._envs[episode], {}
            CRASH_CONTEXT.mark(0)
            try:
                observations, infos = from_reset(env, seed, options)
                acting = list(env.agents)
            except (Exception, SystemExit) as error:
                raise self._fault(episode, self.spec.agents, described(error)) from None
            if not acting:
                raise self._fault(episode, self.spec.agents, "reset left env.agents empty")
            for agent in acting:
                try:
                    self._slot(agent)
                    self._see(episode, agent, observations, info := infos.get(agent) or _NO_INFO)
                    self.has_masks_in_infos |= info.get("action_mask") is not None
                except Exception as error:
                    raise self._fault(episode, [agent], described(error)) from None
            self._call_up(episode, acting, observations)
        self._check_finite()

    def step(self, actions: Floats) -> None:
        self.acted[:] = self.active
        for outcome in (self.rewards, self.skill_rewards, self.terminated, self.truncated):
            outcome.fill(0)
        live = self.live.tolist()
        going_on = [episode for episode in live if self._step_one(episode, actions[episode])]
        self._returns += self.rewards
        if len(going_on) < len(live):
            self.live = np.array(going_on, np.int64)
        self._check_finite()

    def _step_one(self, episode: int, rows: Floats) -> bool:
        env, acting, slots = self._envs[episode], self._acting[episode], self._slots
        time = self.times[episode] = self.times.item(episode) + 1
        split, given = self.spec.continuous, {}
        for agent in acting:
            row = rows[slots[agent]]
            given[agent] = self.spec.action_spaces[slots[agent]].action(row, row[split:])
        CRASH_CONTEXT.mark(time)
        try:
            observations, rewards, terminated, truncated, infos = from_step(env, given)
            remaining = list(env.agents)
        except (Exception, SystemExit) as error:
            raise self._fault(episode, acting, described(error)) from None
        if not (type(rewards) is dict and rewards.keys() <= slots.keys()):
            self._check_rewards(episode, acting, rewards)

        next_up, same_agents = [], remaining == acting
        for agent in acting if same_agents else dict.fromkeys(acting + remaining):
            try:
                slot, info = self._slot(agent), infos.get(agent) or _NO_INFO
                ended, cut = terminated.get(agent), truncated.get(agent)
                ended = ended or not (cut or same_agents or agent in remaining)  # it just left
                if ended or cut or time == self._most_steps:
                    self.terminated[episode, slot] = ended
                    self.truncated[episode, slot] = cut or not ended
                else:
                    next_up.append(agent)
                if agent in observations or not (ended or cut):
                    self._see(episode, agent, observations, info)
                if agent in rewards:
                    self.rewards[episode, slot] = _number(rewards[agent], "the reward")
                if info:
                    self._read_info(episode, slot, info)
                if self._skill_function and agent in given and agent in observations:
                    step = self._seen[episode][agent], given[agent], observations[agent]
                    more = self._skill_function(agent, *step, rewards.get(agent, 0.0), info)
                    self._read_skills(episode, slot, more)
            except (Exception, SystemExit) as error:
                raise self._fault(episode, [agent], described(error)) from None
        if len(acting) < len(slots):
            self._pay_the_departed(episode, rewards)
        if time >= ENDLESS_STEPS and next_up and not self.spec.steps:
            reason = "the episode has not ended; set domain.max_episode_steps"
            raise self._fault(episode, next_up, reason)
        if next_up != acting or self._skill_function:
            self._call_up(episode, next_up, observations)
        return bool(next_up)

    def _pay_the_departed(self, episode: int, rewards: Mapping[Any, Any]) -> None:
        for agent, reward in rewards.items():
            slot = self._slots[agent]
            if self.took_part[episode, slot] and not self.acted[episode, slot]:
                try:
                    self.rewards[episode, slot] = _number(reward, "the reward")
                except MisfitError as error:
                    raise self._fault(episode, [agent], str(error)) from None

    def _see(self, episode: int, agent: Any, observations: Any, info: Mapping[str, Any]) -> None:
        if agent not in observations:
            raise MisfitError("the observation is missing")
        try:
            self.show(episode, self._slots[agent], observations[agent], info)
        except ValueError as error:
            raise MisfitError(str(error)) from None
        if info.get(WAITING):
            self.leave_no_choice(episode, self._slots[agent])

    def _call_up(self, episode: int, acting: list[Any], observations: Any) -> None:
        """Note who acts next."""
        self._acting[episode], active = acting, self.active[episode]
        active[:] = False
        for agent in acting:
            active[self._slots[agent]] = self.took_part[episode, self._slots[agent]] = True
        if self._skill_function:
            self._seen[episode] = copy.deepcopy(observations)  # the env may reuse its arrays

    def _check_rewards(self, episode: int, acting: list[Any], rewards: Any) -> None:
        if not isinstance(rewards, Mapping):
            raise self._fault(
                episode, acting, f"the rewards are a {type(rewards).__name__}, not a dict"
            )
        for stranger in rewards.keys() - self._slots.keys():
            raise self._fault(episode, [stranger], "it has a reward, but is not in possible_agents")

    def _slot(self, agent: Any) -> int:
        if agent not in self._slots:
            raise MisfitError("it is not one of the env's possible_agents")
        return self._slots[agent]

    def _read_info(self, episode: int, slot: int, info: Mapping[str, Any]) -> None:
        own = self._metrics[episode]
        if "is_success" in info:
            own.setdefault("success", {})[slot] = _number(info["is_success"] or 0, "is_success")
        for name, value in info.get("metrics", _NO_INFO).items():
            if name in ("return", "length", "episodes", "success"):
                raise MisfitError(f"metrics[{name!r}] has the name of one of mahrl's own metrics")
            own.setdefault(str(name), {})[slot] = _number(value, f"metrics[{name!r}]")
        if self._reads_skills:
            self._read_skills(episode, slot, info.get("skill_rewards", _NO_INFO))

    def _read_skills(self, episode: int, slot: int, rewards: Mapping[str, Any]) -> None:
        for name, value in rewards.items():
            if not self._skills:
                self.unlisted_skills[name] = None
            elif name not in self._skills:
                hint = suggest(name, self._skills)
                raise MisfitError(
                    f"skill {name!r} was not in the first step's skill_rewards; {hint}"
                )
            else:
                reward = _number(value, f"skill_rewards[{name!r}]")
                self.skill_rewards[episode, slot, self._skills[name]] = reward

    def _check_finite(self) -> None:
        CRASH_CONTEXT.clear()
        if self.observations.dtype.kind == "f" and not np.isfinite(self.observations).all():
            episode, slot, value = np.argwhere(~np.isfinite(self.observations))[0]
            found = f"value {value} of the observation is {self.observations[episode, slot, value]}"
            raise self._fault(episode, [self.spec.agents[slot]], found)

    def _name(self, agents: Iterable[Any]) -> str:
        names = list(map(str, agents))
        listed = ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
        return f"domain {self._settings.id}, {'agents' if len(names) > 1 else 'agent'} {listed}"

    def _fault(self, episode: int, agents: Iterable[Any], what: str) -> RunError:
        when = f"step {self.times[episode]} after reset(seed={self.seeds[episode]})"
        return RunError(f"{self._name(agents)}, {when}: {what}")

    def metrics(self) -> Table:
        """Each metric's last value, as a mean over agents; with several, each one's return."""
        table: Table = {}
        for episode, own in enumerate(self._metrics):
            for name, values in own.items():
                column = table.setdefault(name, np.full(len(self._metrics), np.nan))
                mean = sum(values.values()) / len(values)
                column[episode] = mean > 0 if name == "success" else mean
        return table | returns_by_agent(self.spec, np.where(self.took_part, self._returns, np.nan))

    def state(self) -> Floats:
        """One that has terminated keeps its last state: nothing needs more, and envs may fail."""
        for episode in {*self.live.tolist(), *np.flatnonzero(self.truncated.any(axis=1)).tolist()}:
            row = self._states[episode]
            try:
                state = np.ravel(self._envs[episode].state())
                if state.shape != row.shape or not np.isfinite(state).all():
                    raise MisfitError(f"state() should give {len(row)} finite values: {state}")
                row[:] = state
            except (Exception, SystemExit) as error:
                raise self._fault(episode, self.spec.agents, described(error)) from None
        return self._states.copy()

    @property
    def has_snapshots(self) -> bool:
        return all(callable(getattr(self._envs[0], name, None)) for name in ("snapshot", "restore"))

    def snapshots(self, episodes: Ints) -> list[bytes]:
        taken = []
        for episode in episodes.tolist():
            try:
                if not isinstance(snapshot := self._envs[episode].snapshot(), bytes):
                    raise MisfitError(f"snapshot() gave a {type(snapshot).__name__}, not bytes")
            except (Exception, SystemExit) as error:
                raise self._fault(episode, self.spec.agents, described(error)) from None
            taken.append(snapshot)
        return taken

    def restore(self, episodes: Ints, snapshots: Sequence[bytes]) -> None:
        self._most_steps = self.spec.steps or 0  # a wrapper's own limit counts from the reset
        for episode, snapshot in zip(episodes.tolist(), snapshots, strict=True):
            try:
                self._envs[episode].restore(snapshot)
            except (Exception, SystemExit) as error:
                raise self._fault(episode, self.spec.agents, described(error)) from None
            acting = [agent for agent, slot in self._slots.items() if self.active[episode, slot]]
            self._call_up(episode, acting, None)

    def picture(self, episode: int) -> Array:
        return rendered(self._envs[episode])

    def keys_to_actions(self) -> Mapping[frozenset[str], int]:
        """From Gymnasium's customary hook, whose keys are characters or their codes."""
        given: Any = getattr(self._envs[0], "get_keys_to_action", dict)()
        return {
            frozenset(
                _key_name(key) for key in (keys if isinstance(keys, tuple) else [keys])
            ): action
            for keys, action in given.items()
        }

    def close(self) -> None:
        while self._envs:
            self._envs.pop().close()


def rendered(env: Any) -> Array:
    if not (isinstance(frame := env.render(), np.ndarray) and frame.ndim == 3):
        raise TypeError(f"render() gave a {type(frame).__name__}, not an image")
    return frame.astype(np.uint8)


def _key_name(key: int | str) -> str:
    return (chr(key) if isinstance(key, int) else key).lower().replace(" ", "space")


def described(error: BaseException) -> str:
    return str(error) if isinstance(error, MisfitError) else with_traceback(error)


def _number(value: Any, what: str) -> float:
    try:
        number = float(value.item() if isinstance(value, np.ndarray) else value)
    except TypeError, ValueError:
        shape = f" of shape {value.shape}" if isinstance(value, np.ndarray) else ""
        raise MisfitError(f"{what} is a {type(value).__name__}{shape}, not a number") from None
    if not math.isfinite(number):
        raise MisfitError(f"{what} is {number}")
    return number
