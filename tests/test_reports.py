"""`mahrl report`, on made-up runs whose figures are known."""

import csv
import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import mahrl
from mahrl.reports import figures, statistics
from mahrl.reports.conditions import read_conditions
from mahrl.studies.folder import Cell

NASTY = "=<b>50%_$x^$ & [a|b]\\"


def made_up(variants, **summary):
    """Each seed scores 0 at frame 0, half its score at 100 x seed, and its score at 1,000.

    A score is the return and the success, or else the figures of a test.
    """
    study, cells = mahrl.Study("s"), []
    for number, (variant, scores) in enumerate(variants.items()):
        for seed, score in enumerate(scores, 1):
            cells.append(Cell(variant, {}, seed, f"runs/{number}/{seed}"))
            run = study.run(cells[-1])
            run.path.mkdir(parents=True, exist_ok=True)
            if score is None:
                run.failure_file.write_text("it broke")
                continue
            test = score if isinstance(score, dict) else {"return": score, "success": score}
            lines = [
                {"frames": frames} | {f"test/{name}": share * test[name] for name in test}
                for frames, share in {0: 0, 100 * seed: 0.5, 1000: 1}.items()
            ]
            lines[-1]["final_test/return"] = test["return"]
            write_rows(run, lines)
            whole = {"status": "finished", "frames": 1000, "seconds": 1} | summary
            run.summary_file.write_text(json.dumps(whole | {"test": {"episodes": 100} | test}))
            run.config_file.touch()
    study.write_listing(NASTY, cells, {})
    return study


def write_rows(run, rows):
    run.metrics_file.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def _no_figures(monkeypatch):
    """They take most of a report's time."""
    monkeypatch.setattr(figures, "_saved", lambda _: {"svg": b""})


def table(name):
    lines = Path(f"s/report_{name}.md").read_text().splitlines()[2:-2]
    return [line.strip("| ").split(" | ") for line in lines]


def test_tables_worked_out_on_paper_leave_failed_seeds_out_and_list_them():
    made_up({"a": [0.0, 0.6, 0.8, 1.0], "b": [0.8, None, 0.2], "c": [None]})
    page = mahrl.report("s", solved=0.4).read_text()
    scores = table("scores")
    assert [(row[1], row[2][:5]) for row in scores] == [
        ("4 of 4", "0.700"),
        ("2 of 3", "0.500"),
        ("0 of 1", "n/a"),
    ]
    assert scores[1][2:] == ["0.500", "0.500", "1,000", "greedy"]
    assert [row[2][:4] for row in table("improvement")] == [f"{3.5 / 8:.2f}", "n/a"]
    assert table("frames_to_solve") == [
        ["a", "3 of 4", "0", "700"],
        ["b", "1 of 2", "0", "not reached"],
        ["c", "0 of 0", "0", "n/a"],
    ]
    assert table("missing") == [["b", "2", "failed"], ["c", "1", "failed"]]
    assert "6 of 8 runs finished" in page
    assert page.count('src="data:') == page.count("src=") == 3
    assert Path("s/report_curves_success.pdf").read_bytes().startswith(b"%PDF")


def test_names_stay_text():
    study = made_up({NASTY: [0.5], "_other": [1.0]})
    study.write_results()
    assert "<b>" not in mahrl.report("s").read_text()
    with study.results_file.open(newline="") as file:
        assert next(csv.DictReader(file))["variant"] == f"'{NASTY}"
    latex = r"=\textless{}b\textgreater{}50\%\_\$x\textasciicircum{}\$ \& {[}a\textbar{}b{]}"
    assert latex + r"\textbackslash{} & 1 of 1 & 0.500 &" in Path("s/report_scores.tex").read_text()
    assert len(table("scores")[0]) == 6
    assert "_other" in Path("s/report_curves_return.svg").read_text()


def test_a_single_run_is_reported_elsewhere_and_stale_tables_go(small_run):
    Path("s").mkdir()
    Path("s/report_missing.md").touch()
    mahrl.report(small_run.path, "s")
    assert float(table("scores")[0][2]) == pytest.approx(
        small_run.summary["test"]["return"], abs=1e-3
    )
    assert not Path("s/report_missing.md").exists()
    with pytest.raises(mahrl.InputError, match="neither a study's folder nor a run's"):
        mahrl.report("s")


def test_the_statistics_agree_with_scipys():
    rng = np.random.default_rng(1)
    ours, theirs = rng.normal(0.5, 1, 13).round(1), rng.normal(size=9).round(1)
    u = stats.mannwhitneyu(ours, theirs).statistic
    assert statistics.improvement(ours, theirs).value == pytest.approx(u / (13 * 9))
    resampled = stats.trim_mean(rng.choice(ours, (50_000, 13)), 0.25, axis=1)
    expected = np.sort(ours)[3:10].mean(), *np.percentile(resampled, [1.17, 98.83])
    assert statistics.interquartile_mean(ours) == pytest.approx(expected, abs=0.06)


def test_an_interval_from_a_few_seeds_holds_the_true_mean_about_as_often_as_it_says():
    _, low, high = statistics.interquartile_mean(np.random.default_rng(0).normal(size=(500, 6)))
    assert 0.93 < np.mean((low < 0) & (high > 0)) < 0.98


def test_a_curve_never_credits_a_score_before_its_test():
    held = statistics.held(np.array([0, 10, 30]), np.array([1, 2, 3]), np.array([0, 9, 10, 29, 30]))
    assert held.tolist() == [1, 1, 2, 2, 3]


def test_a_format_1_curve_leaves_out_the_final_test_and_a_later_one_needs_not():
    made_up({"a": [0.8, 0.8]})
    rows = [{"frames": frames, "test/return": 1} for frames in (0, 500, 1000)]
    write_rows(mahrl.Run("s/runs/0/1"), rows)
    [condition] = read_conditions("s")[1]
    assert [run.curve["frames"].tolist() for run in condition.runs] == [[0, 500], [0, 200, 1000]]


@pytest.mark.usefixtures("_no_figures")
def test_a_lucky_test_solves_nothing_and_solving_dates_from_when_the_curve_stays_there():
    # Of 100 episodes, 96 show a success of 0.9, and 84 show that it is less.
    made_up({"lucky": [0.7, 0.84], "close": [0.85, 0.95], "good": [0.96]})
    for folder in ("0/1", "0/2", "1/1", "1/2", "2/1"):
        curve = enumerate([0, 1, 0.7, 0.9, 1, 1])
        rows = [{"frames": 200 * i, "test/return": 0, "test/success": each} for i, each in curve]
        write_rows(mahrl.Run(f"s/runs/{folder}"), rows)
    mahrl.report("s")
    assert table("frames_to_solve") == [
        ["lucky", "0 of 2", "0", "not reached"],
        ["close", "0 of 2", "2", "too close to tell"],
        ["good", "1 of 1", "0", "600"],
    ]


@pytest.mark.usefixtures("_no_figures")
def test_a_return_solves_by_its_standard_error():
    """With 100 episodes and a deviation of 10, the margin is 1.66."""
    tests = [{"return": each, "return_deviation": 10} for each in (51.7, 51.6, 48.4, 48.3)]
    made_up({"a": tests, "no deviation": [{"return": 60}, {"return": 40}]})
    mahrl.report("s", solved=50)
    assert [row[1:3] for row in table("frames_to_solve")] == [["1 of 4", "2"], ["0 of 2", "1"]]


@pytest.mark.usefixtures("_no_figures")
def test_few_or_equal_seeds_claim_no_certainty_and_any_size_keeps_its_digits():
    returns = {"tiny": [1e-6, 2e-6, 3e-6], "huge": [1e6] * 3, "alike": [1] * 5, "five": range(5)}
    made_up({name: [{"return": each} for each in seeds] for name, seeds in returns.items()})
    mahrl.report("s")
    shown = [row[2] for row in table("scores")]
    assert shown[:3] == ["2.000e-06", "1,000,000", "1.000"]
    assert shown[3].startswith("2.000 (0.")
    assert table("improvement")[0] == ["huge", "tiny", "1.00 (0.45, 1.00)"]


@pytest.mark.parametrize(("ours", "theirs"), [(1, 1), (3, 3), (4, 4), (5, 5), (3, 8)])
def test_luck_alone_shows_an_improvement_under_one_time_in_twenty(ours, theirs):
    ranks, claims = np.arange(ours + theirs), []
    for places in map(list, combinations(ranks, ours)):
        samples = ranks[places], np.delete(ranks, places)
        _, low, high = statistics.improvement(*samples)
        claims.append(not low <= 0.5 <= high)
        assert claims[-1] == (stats.mannwhitneyu(*samples, method="asymptotic").pvalue < 0.05)
    assert np.mean(claims) <= 0.05


def test_opposed_sides_go_by_their_own_returns_and_doubtful_runs_are_named():
    other = "../<b>"
    tests = {
        name: [{"return": 0, "return/red": each, f"return/{other}": -each}] * 2
        for name, each in (("a", 1), ("b", 2))
    }
    play = {"red": "sampled", other: "greedy"}
    made_up(tests, sides={"red": ["r"], other: ["b"]}, play=play, repeatable=False)
    for folder, codes in (("0/1", ["x", "x"]), ("0/2", ["x", "y"])):
        records = [{"versions": {}}, *({"versions": {"code": code}} for code in codes)]
        mahrl.Run(f"s/runs/{folder}").versions_file.write_text(json.dumps(records))
    assert "<b>" not in mahrl.report("s").read_text()
    assert table("scores")[1][2:] == ["2.000", "-2.000", "1,000", r"red sampled, ../\<b\> greedy"]
    assert [each[:4] for each in table("improvement")[0][2:]] == ["1.00", "0.00"]
    curves = sorted(file.name for file in Path("s").glob("*curves*.svg"))
    assert curves == ["report_curves_side_1.svg", "report_curves_side_2.svg"]
    said = [(seeds, text.split()[-1]) for name, seeds, text in table("cautions") if name == "a"]
    assert said == [("1, 2", "opponent."), ("1, 2", "repeated."), ("2", "run.")]
    with pytest.raises(mahrl.InputError, match="depends on its opponent"):
        mahrl.report("s", solved=1)


def test_a_teams_summed_return_stands_beside_its_mean():
    mahrl.report(made_up({"team": [{"return": 0.25, "summed_return": 0.75}]}).path)
    assert "| 0.250 | 0.750 |" in Path("s/report_scores.md").read_text()
