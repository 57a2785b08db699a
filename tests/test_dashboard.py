"""What TensorBoard gets, and how the logs are thinned."""

import pytest
from support import outcome, train_small
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
from tensorboard.plugins.hparams.metadata import (
    SESSION_START_INFO_TAG,
    parse_session_start_info_plugin_data,
)
from test_methods import train

import mahrl
from mahrl.runs.metrics import stride


def test_one_board_holds_the_layout_hyperparameters_histograms_and_pictures():
    run = train_small(
        "method.selector=both", "method.credit=D", "test.render=png", "test.every=50000"
    )
    board = EventAccumulator(str(run.path)).Reload()
    tags = board.Tags()
    assert [file.parent for file in run.path.rglob("events.*")] == [run.path]
    assert {"fitness/uav_0", "weights/skills/actors"} <= set(tags["histograms"])
    assert set(tags["images"]) == {"at_a_glance/which_paths", "at_a_glance/which_skills"}
    assert min(tags["scalars"]) == "at_a_glance/test_return"
    figures = "credit lineage_score lines_alive migrant_share migrant_rank"
    assert {f"{name}/uav_1" for name in figures.split()} <= set(tags["scalars"])

    layout = Layout.FromString(
        board.Tensors("custom_scalars__config__")[0].tensor_proto.string_val[0]
    )
    [band] = layout.category[1].chart[1].margin.series
    assert (band.lower, band.upper) == ("fitness_q1/uav_0", "fitness_q3/uav_0")
    keys = board.PluginTagToContent("hparams")[SESSION_START_INFO_TAG]
    assert (
        parse_session_start_info_plugin_data(keys).hparams["method.credit.id"].string_value == "d"
    )
    assert sorted(int(file.stem) for file in run.path.glob("renders/*.png")) == run.team_frames()

    last = [row for row in run.metrics if "credit/uav_0" in row][-1]
    population = run.populations["uav_0"]
    roots = [population.lineage(member)[-1] for member in range(len(population))]
    assert last["credit/uav_0"] == pytest.approx(population.fitness.mean())
    assert [last[f"fitness_q{i}/uav_0"] for i in (1, 3)] == sorted(population.fitness)[3:9:5]
    assert last["lines_alive/uav_0"] == len({root.id for root in roots})
    assert last["migrant_share/uav_0"] == sum(root.origin == "migrant" for root in roots) / 12


def test_a_hundred_thousand_generations_log_under_two_thousand():
    logged = [each for each in range(1, 100_001) if each % stride(each) == 0]
    assert logged[:500] == list(range(1, 501))
    assert len(logged) < 2000


def test_thinned_logs_keep_validations_and_survive_a_resume():
    keys = "method.episodes=1", "validation.every=7"
    broken = train("Match", "random", 10**5, *keys, "budget.generations=601")
    mahrl.resume(broken.path, ["budget.generations=1100"], quiet=True)
    unbroken = train("Match", "random", 10**5, *keys, "budget.generations=1100")
    assert outcome(broken) == outcome(unbroken)
    shown = EventAccumulator(str(broken.path)).Reload().Scalars("generation")
    assert [each.step for each in shown] == [row["frames"] for row in unbroken.metrics]
    late = [row for row in unbroken.metrics if row["generation"] > 1024]
    assert 9 <= sum("validation/return" in row for row in late) < len(late) < 25
