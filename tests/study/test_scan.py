import html
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from skrisk import ScanStudy, epi, plot
from skrisk._command import main
from skrisk.exceptions import InputError
from tests.epi.test_scan import ADJUST, EXPOSURES, cohort

CATEGORIES = {"<b>Habits</b>": ["flag", "diet"], "Blood": "skewed"}


@pytest.fixture(scope="module")
def study():
    labels = {"flag": "$smoking$", "ill": "Illness"}
    study = ScanStudy(
        ["ill", "other"], [*EXPOSURES, "one"], ADJUST, categories=CATEGORIES, labels=labels
    )
    return study.fit(cohort().assign(one=1))


def test_the_results_are_the_scans_and_the_report_names_the_findings(study):
    expected = epi.scan(cohort().assign(one=1), ["ill", "other"], [*EXPOSURES, "one"], ADJUST)
    pd.testing.assert_frame_equal(study.results_.drop(columns="category"), expected)
    assert study.results_.loc["ill", "category"][["flag", "skewed", "one"]].tolist() == [
        *CATEGORIES,
        "Other",
    ]
    assert study.outcomes_["tested"].tolist() == [6, 6]
    assert study.outcomes_["n"].tolist() == [1200, cohort()["other"].count()]
    text, page = " ".join(study.to_text().split()), study.to_html()
    assert "$smoking$ with Illness, odds ratio" in text
    assert "No test was possible for 2 further pairs" in text
    assert "<b>Habits" not in page
    assert "Benjamini and Hochberg (1995)" in page
    assert "tested by the likelihood ratio" in page


def test_the_plots_show_each_pair_once(study):
    def heights(draw):
        ax = draw(study.results_, Figure().add_subplot())
        return sorted(y for x in ax.lines if x.get_marker() == "o" for y in x.get_ydata())

    expected = np.sort(-np.log10(study.results_["p"].dropna().unique()))
    np.testing.assert_allclose(heights(plot.manhattan), expected)
    np.testing.assert_allclose(heights(plot.p_value_quantiles), expected)
    assert len(heights(plot.heat_map)) == (study.results_["q"] < 0.05).sum()


def test_the_command_follows_each_outcome_from_dates_and_its_plan_repeats_it(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    data, rng, start = cohort(400), np.random.default_rng(0), pd.Timestamp("2010-01-01")
    for name in "ab":
        days = pd.to_timedelta(rng.integers(-200, 3000, len(data)), "D")
        data[f"{name}_date"] = (start + days).where(rng.random(len(data)) < 0.3)
    columns = ["age", "flag", "diet", "w", "a_date", "b_date"]
    data[columns].assign(start=start, end="2019-01-01").to_csv("cohort.csv", index=False)
    flags = (
        "--outcomes a b --adjust age --weights w --start start --end end --events a=a_date b=b_date"
    )
    main(f"scan cohort.csv {flags} --exclude age<45 --categories Food=diet --export out".split())
    page, printed = (tmp_path / "report.html").read_text(), capsys.readouterr().out
    results = pd.read_csv("out/table_2_ratios_numbers.csv")
    assert results["exposure"].tolist() == ["flag", "diet", "diet"] * 2
    assert results["hazard_ratio"].notna().all()
    assert "floor for rare exposures" in page
    assert "a_years and b_years" in page
    plan = html.unescape(re.search(r"(?s)study = .*?(?=</)", page)[0])
    (tmp_path / "plan.toml").write_text(plan.replace('export = "out"', ""))
    main(["run", "plan.toml"])
    assert capsys.readouterr().out.split("Report:")[0] == printed.split("Report:")[0]


def test_subgroups_a_measurement_and_no_test_at_all_have_a_report():
    study = ScanStudy("gain", ["flag", "diet"], measure="mean_difference", by="sex").fit(
        cohort(300)
    )
    assert "(sex: male)" in study.to_text()
    assert "Mean difference" in pickle.loads(pickle.dumps(study)).to_html()
    study = ScanStudy("ill", "one").fit(cohort(300).assign(one=1))
    assert "The exposure is constant" in study.to_html()


@pytest.mark.parametrize("categories", [["flag"], {"a": ["flag"], "b": ["flag"]}, {"a": ["age"]}])
def test_bad_categories_are_refused(categories):
    with pytest.raises(InputError, match="categories"):
        ScanStudy("ill", "flag", categories=categories).fit(cohort(100))
