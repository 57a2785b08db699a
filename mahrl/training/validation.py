"""Chooses the team that a run keeps, and whether that team samples its actions."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import numpy as np

from mahrl.config.schema import TRAINING_PER_VALIDATION, Config
from mahrl.core import scores
from mahrl.core.arrays import Doubles, Metrics, Parameters, State
from mahrl.core.saved import Saved
from mahrl.core.seeds import episode_seeds
from mahrl.groups import Groups
from mahrl.jobs import Job, Result
from mahrl.training.budget import Counters, FrameBudget

# The candidate that plays each side: 0 is the kept team, and then come the champion's ways of
# playing. Where no rewards conflict, there is one side.
Match = tuple[int, ...]

VALIDATIONS_PER_DOUBLING = 6
MARGIN = 1.1  # on the longest episode so far, where frames are scarce


class Validation(Saved):
    """Candidates are compared on the same episodes, and a side's against the same opponents."""

    SAVED: ClassVar = {"kept": "kept", "kept_at": "kept_at", "scores": "scores"}
    SAVED |= {"sampled": "_sampled", "generation": "generation"}
    SAVED |= {"due": "_due", "cost": "_cost", "held": "_held"}

    def __init__(
        self, config: Config, counters: Counters, budget: FrameBudget, play: Callable[[Job], Result]
    ) -> None:
        self._config, self._counters, self._budget, self._play = config, counters, budget, play
        self._policy, self._sides = config.method.policy(config.spec), Groups.of_sides(config.spec)
        # Whether each of the champion's ways samples.
        self._ways = {"greedy": [False], "sampled": [True], "auto": [False, True]}[
            config.play if self._policy.is_stochastic else "greedy"
        ]
        self._sampled = [self._ways[0]] * len(self._sides)  # the latest champion's better ways
        self._all_kept: Match = (0,) * len(self._sides)
        # Each match's episodes so far, [episodes, sides + 1]: the sides' returns, then the length.
        self._played: dict[Match, Doubles] = {}
        self.kept: Parameters = {}
        self.scores: Metrics = {}  # the kept team's returns, once it has been validated
        self.kept_at = 0  # the frame at which it was chosen
        self.generation = 0  # of the latest validation
        self._due = self._cost = 0  # in frames
        self._held = 0  # validations so far

    @property
    def _episodes(self) -> int:
        """The best of many champions is partly the luckiest, so later ones play more episodes."""
        settings = self._config.validation
        doublings = 0 if settings.every else min(self._held // VALIDATIONS_PER_DOUBLING, 32)
        return max(min(settings.episodes * 2**doublings, settings.most_episodes), settings.episodes)

    def at_its_best(self, champion: Parameters) -> Parameters:
        """The champion, playing in the way that did better at the latest validation."""
        return self._playing(champion, self._sampled)

    def keep_unseen(self, champion: Parameters) -> None:
        """For want of anything to compare it with."""
        self.kept, self.kept_at = self.at_its_best(champion), self._counters.frames
        self.scores, self._played = {}, {}

    def forget_returns(self) -> None:
        """The next validation then plays the kept team too."""
        self._played = {}

    def is_due(self, generations: int, frames: int) -> bool:
        settings = self._config.validation
        if settings.every:
            return generations % settings.every == 0
        first = TRAINING_PER_VALIDATION * settings.episodes * self._budget.most_steps
        return frames >= (self._due if self.generation else first)

    def most_frames(self) -> int:
        """What a validation of a new champion is unlikely to exceed."""
        return self._episodes * self._new_matches() * self._budget.likely_steps

    def reserve(self) -> int:
        """The frames to hold back for the last validation."""
        most, budget = self.most_frames(), self._budget.frames or 0
        longest, likely = self._counters.longest, self._budget.likely_steps
        least = self._new_matches() * min(math.ceil(MARGIN * longest) or likely, likely)
        affordable = max(budget // (TRAINING_PER_VALIDATION + 1), least)
        return min(most, max(2 * self._cost, most // 3) if self._cost else most, affordable)

    def _new_matches(self) -> int:
        """How many a new champion brings."""
        return len(self._matches()) - (self._all_kept in self._played and bool(self.scores))

    def __call__(self, champion: Parameters, leave: int | None = None) -> Metrics:
        """Keep the best candidate of each side, by as many episodes as the budget has room for.

        Given `leave`, it plays further episodes until no more than so many frames are left.
        """
        counters, begun = self._counters, self._counters.frames
        if self.generation < counters.generations:
            self._played = {k: v for k, v in self._played.items() if k == self._all_kept}
        self.generation = counters.generations
        ways = (self._playing(champion, [way] * len(self._sides)) for way in self._ways)
        candidates = [self.kept, *ways]
        results = self._hold(
            {match: self._team(candidates, match) for match in self._matches()}, leave
        )
        self._cost, self._held = counters.frames - begun, self._held + 1
        self._due = counters.frames + TRAINING_PER_VALIDATION * self._cost
        if not (episodes := min(len(self._played.get(each, ())) for each in self._matches())):
            self.keep_unseen(champion)
            return {}
        champions = self._means(min(episodes, self._config.validation.episodes))
        self._choose(candidates, episodes)
        return self._metrics(results, champions)

    def _playing(self, champion: Parameters, sampled: list[bool]) -> Parameters:
        if self._ways == [False]:
            return champion
        flags = np.array(sampled, np.float32)[None, self._sides.of_agent, None]
        return champion | {"sampled": flags}

    def _team(self, candidates: list[Parameters], match: Match) -> Parameters:
        team = candidates[match[0]]
        for side, candidate in enumerate(match):
            if candidate != match[0]:
                team = self._policy.mixed(team, candidates[candidate], self._sides.of_agent == side)
        return team

    def _candidates(self) -> range:
        """A kept team that has never been validated is just an earlier copy of the champion."""
        return range(0 if self.scores else 1, 1 + len(self._ways))

    def _trials(self, side: int, candidate: int) -> list[Match]:
        """Its matches: against the kept opponents, and against the champion's."""
        sides, candidates = range(len(self._sides)), self._candidates()
        opponents = [0, candidates[-1]] if self.scores else candidates[-1:]
        matches = (tuple(candidate if s == side else other for s in sides) for other in opponents)
        return list(dict.fromkeys(matches))

    def _matches(self) -> list[Match]:
        pairs = ((s, c) for s in range(len(self._sides)) for c in self._candidates())
        return list(dict.fromkeys(match for pair in pairs for match in self._trials(*pair)))

    def _hold(self, teams: dict[Match, Parameters], leave: int | None) -> dict[Match, list[Result]]:
        """Play the matches, in waves that fit the budget even if every episode is long."""
        budget, played, results = self._budget, self._played, dict[Match, list[Result]]()
        for match in teams:
            played.setdefault(match, np.zeros((0, len(self._sides) + 1)))
        while True:
            first = min(len(played[match]) for match in teams)
            behind = [match for match in teams if len(played[match]) == first]
            ahead = [played[match] for match in teams if match not in behind]
            wanted = self._episodes - first
            if wanted <= 0 and leave is not None and budget.room > leave:
                lengths = sum(played[match][:, -1].mean() for match in behind)
                wanted = int((budget.room - leave) / lengths) + 1
            sure = max(budget.room // (len(behind) * budget.most_steps), 1)
            count = min(wanted, sure, *(len(each) - first for each in ahead))
            if count <= 0 or not (steps := budget.room // (len(behind) * count)):
                return results
            seeds = episode_seeds(self._config.seed, "validation", first, count)
            # An episode that is cut short is fair to compare only if it has outlasted its rivals.
            is_fair = np.ones(count, bool)
            rivals = [each[first:][:count, -1] <= steps for each in ahead]
            outlasted = np.all(rivals, axis=0) & bool(ahead)
            for match in behind:
                job = replace(Job.greedy(teams[match], seeds), most_steps=budget.frames and steps)
                budget.count(result := self._play(job))
                is_fair &= outlasted | (result.lengths < steps) | (steps == self._config.spec.steps)
                rows = np.column_stack([result.side_returns[0], result.lengths])
                played[match] = np.concatenate([played[match], rows])
                if first == 0 or match in results:
                    results.setdefault(match, []).append(result)
            if not is_fair.all():
                played |= {match: played[match][: first + is_fair.argmin()] for match in behind}
                return {}

    def _means(self, episodes: int) -> Doubles:
        """[sides, 1 + ways] Each candidate's return over the first episodes of its matches."""
        means = np.full((len(self._sides), 1 + len(self._ways)), -np.inf)
        for side, row in enumerate(means):
            for candidate in self._candidates():
                trials = (self._played[match] for match in self._trials(side, candidate))
                row[candidate] = np.mean([each[:episodes, side].mean() for each in trials])
        return means

    def _choose(self, candidates: list[Parameters], episodes: int) -> None:
        """A tie goes to the champion, and to greedy play."""
        means = self._means(episodes)
        ways = means[:, 1:].argmax(axis=1)
        self._sampled = [self._ways[way] for way in ways]
        winners = np.where(means[:, 1:].max(axis=1) >= means[:, 0], 1 + ways, 0).tolist()
        if any(winners):
            self.kept, self.kept_at = self._team(candidates, tuple(winners)), self._counters.frames
        self.scores = dict(zip(self._names("return"), means.max(axis=1).tolist(), strict=True))
        # The winners' episodes are now the kept team's.
        renamed = {
            match: tuple(each or winner for each, winner in zip(match, winners, strict=True))
            for match in self._matches()
        }
        self._played = {
            new: self._played[old] for new, old in renamed.items() if old in self._played
        }

    def _names(self, metric: str) -> list[str]:
        sides = self._sides.names
        return [f"{metric}/{side}" for side in sides] if len(sides) > 1 else [metric]

    def _metrics(self, results: dict[Match, list[Result]], means: Doubles) -> Metrics:
        """Of the usual episodes alone, so that they can stand on one curve."""
        episodes = self._config.validation.episodes
        own = results.get(tuple(1 + self._ways.index(each) for each in self._sampled))
        own = own or results.get((len(self._ways),) * len(self._sides))
        if not own or sum(len(each.lengths) for each in own) < episodes:
            return {}
        metrics = scores.means(Result.join(own).first(episodes))
        values = {"kept_return": means.max(axis=1)}
        if len(self._ways) > 1:
            values |= {"greedy_return": means[:, 1], "sampled_return": means[:, 2]}
        for metric, each in values.items():
            metrics |= zip(self._names(metric), each.tolist(), strict=True)
        return scores.tagged("validation", metrics)

    def state(self) -> State:
        return super().state() | {"played": list(self._played.items())}

    def load(self, state: State) -> None:
        super().load(state)
        self._played = {tuple(match): rows for match, rows in state["played"]}
