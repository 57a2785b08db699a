import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SMALL, configure

import mahrl
from mahrl.core.context import Clock, Context
from mahrl.core.observations import ObservationBatch
from mahrl.core.seeds import episode_seeds
from mahrl.jobs import Job, Result
from mahrl.plans import Episodes
from mahrl.rollout.channel import Channel, nameless_file
from mahrl.rollout.lockstep import roll_out


def first_job(*overrides):
    config, rng = configure(SMALL, *overrides), np.random.default_rng(0)
    parameters = {}
    for optimizer in config.method.optimizers(config.spec, Context(rng)).values():
        parameters |= optimizer.ask()
    job = config.plan().job(parameters, config.seed, Clock())
    return job, config.method.policy(config.spec), config.domain.build()


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(1, 30), st.integers(1, 700), st.integers(1, 600), st.integers(1, 30_000))
def test_a_split_keeps_every_episode_in_order_with_its_team(teams, episodes, batch, size):
    members = np.arange(teams, dtype=np.float32)[:, None].repeat(size, axis=1)
    job = Episodes(teams, episodes).job({"members": members}, 1, Clock())
    parts = job.split(batch)
    assert np.concatenate([part.action_seeds.flat for part in parts]).tolist() == list(
        job.action_seeds.flat
    )
    owners = [part.parameters["members"][:, 0].repeat(part.seeds.shape[1]) for part in parts]
    assert np.concatenate(owners).tolist() == np.arange(teams).repeat(episodes).tolist()


def test_teams_share_worlds_but_generations_streams_and_runs_do_not():
    first, second = (Episodes(3, 4).job({}, 1, Clock(0, generation)).seeds for generation in (0, 1))
    assert (first == first[0]).all()
    streams = [episode_seeds(s, name, 0, 1000) for s in (1, 2) for name in ("validation", "test")]
    seeds = np.concatenate([first[0], second[0], *streams])
    assert len(set(seeds.tolist())) == len(seeds)


def test_an_episode_plays_the_same_in_any_batch():
    job, policy, domain = first_job("domain.action_noise=0.2", "domain.sensor.noise=0.1")
    whole = roll_out(job, policy, domain)
    pieces = Result.join([roll_out(part, policy, domain) for part in job.split(5)])
    np.testing.assert_array_equal(whole.discounted, pieces.discounted)
    assert len(set(whole.lengths.tolist())) > 3


def test_recorded_transitions_replay_in_the_pettingzoo_env():
    job, policy, domain = first_job("domain.steps=40")
    result = roll_out(job, policy, domain)
    recorder, recorded = result.transitions, np.flatnonzero(job.recorded)
    assert set(recorder["episode"]) == set(recorded)
    env = mahrl.make("rover", **SMALL["domain"] | {"steps": 40})
    for episode in recorded:
        seen, _ = env.reset(seed=int(job.seeds.flat[episode]))
        paid = []
        for row in np.flatnonzero(recorder["episode"] == episode):
            np.testing.assert_array_equal(recorder["observations"][row], list(seen.values()))
            seen, *rest, infos = env.step(
                dict(zip(env.agents, recorder["actions"][row], strict=True))
            )
            np.testing.assert_array_equal(recorder["next_observations"][row], list(seen.values()))
            for name, values in zip(("rewards", "terminated", "truncated"), rest, strict=True):
                assert recorder[name][row].tolist() == list(values.values())
            assert recorder["skill_rewards"][row, 1].tolist() == [
                *infos["uav_1"]["skill_rewards"].values()
            ]
            paid.append(rest[0]["uav_0"])
        assert not env.agents
        assert (result.lengths[episode], result.returns[episode]) == (len(paid), sum(paid))
        discounted = sum(reward * job.gamma**time for time, reward in enumerate(paid))
        assert result.discounted[episode] == pytest.approx(discounted)
    assert abs(recorder["actions"]).max() <= 1


def test_a_selector_picks_its_best_available_skill_or_stays_put():
    plain = "method.selector={compass: false, pooled: false, time_feature: false}"
    sizes = "method.hidden=[]", "method.skills.hidden=[]", "method.population_per=agent"
    config = configure("rover_2uav", plain, *sizes)
    policy = config.method.policy(config.spec)
    members, skills = np.zeros((1, 2, 13, 6), np.float32), np.zeros((1, 6, 5, 2), np.float32)
    members[..., -1, :] = [9, 0, 0, 5, 1, 0]  # go_to_A, then go_away_from_B, then go_to_uav
    skills[0, :, -1, 0] = np.arctanh(np.arange(1, 7) / 10)
    parameters = {"members": members.reshape(1, 2, -1), "skills": skills.reshape(1, 6, -1)}
    policy.start(Job.greedy(parameters, np.arange(4, dtype=np.uint64)))

    observed, seen = ObservationBatch(config.spec), np.full((4, 2, 3, 4), -1, np.float32)
    observed.allocate(4)
    seen[0], seen[1, :, (0, 2), 3], seen[2, :, 0, 1] = 0.5, 0.5, 0
    observed.observations[:] = seen.reshape(4, 2, 12)
    actions = policy.act(observed, np.arange(4))
    np.testing.assert_allclose(actions[:, 1, 0], [0.1, 0.4, 0.5, 0], atol=1e-6)


def test_a_channel_sends_bulk_through_memory_and_only_an_envelope_through_the_pipe():
    (read, write), memory = os.pipe(), nameless_file()
    sender, receiver = Channel(write, memory), Channel(read, os.dup(memory))
    messages = [{"big": np.arange(size), "small": np.ones(2), "n": size} for size in (10**4, 10**6)]
    for message in messages:
        sender.send(message)  # would block for ever if the pipe had to hold it
    sender.close()
    for message in messages:
        np.testing.assert_equal(receiver.receive(), message)
    with pytest.raises(EOFError):
        receiver.receive()
    receiver.close()


def test_every_worker_gets_the_same_number_of_jobs():
    seeds = np.zeros((46, 6), np.uint64)
    job = Job({}, seeds, seeds, np.zeros(seeds.shape), np.zeros(seeds.shape, bool))
    assert [len(job.split(42, workers)) for workers in (1, 2, 3, 16)] == [7, 8, 9, 7]
