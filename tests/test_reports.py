"""`mahrl report`, on made-up runs whose figures are known."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import mahrl
from mahrl.reports import statistics
from mahrl.studies.folder import Cell

NASTY = "=<b>50%_$x^$ & [a|b]\\"


def made_up(variants):
    """Each seed's success is 0 at frame 0, half its score at 100 x seed, and its score at 1,000."""
    study, cells = mahrl.Study("s"), []
    for number, (variant, scores) in enumerate(variants.items()):
        for seed, score in enumerate(scores, 1):
            cells.append(Cell(variant, {}, seed, f"runs/{number}/{seed}"))
            run = study.run(cells[-1])
            run.path.mkdir(parents=True)
            if score is None:
                run.failure_file.write_text("it broke")
                continue
            tests = {0: 0, 100 * seed: score / 2, 1000: score}
            lines = [{"frames": k, "test/return": v, "test/success": v} for k, v in tests.items()]
            run.metrics_file.write_text("".join(json.dumps(line) + "\n" for line in lines))
            summary = {"status": "finished", "frames": 1000, "seconds": 1}
            run.summary_file.write_text(
                json.dumps(summary | {"test": {"return": score, "success": score}})
            )
            run.config_file.touch()
    study.write_listing(NASTY, cells, {})
    return study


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
    assert scores[1][2] == "0.500 (0.200, 0.800)"
    assert [row[2][:4] for row in table("improvement")] == [f"{3.5 / 8:.2f}", "n/a"]
    assert table("frames_to_solve") == [
        ["a", "3 of 4", "700"],
        ["b", "1 of 2", "not reached"],
        ["c", "0 of 0", "n/a"],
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
    assert len(table("scores")[0]) == 4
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
    expected = np.sort(ours)[3:10].mean(), *np.percentile(resampled, [2.5, 97.5])
    assert statistics.interquartile_mean(ours) == pytest.approx(expected, abs=0.06)


def test_a_curve_never_credits_a_score_before_its_test():
    held = statistics.held(np.array([0, 10, 30]), np.array([1, 2, 3]), np.array([0, 9, 10, 29, 30]))
    assert held.tolist() == [1, 1, 2, 2, 3]
