"""Mean differences, risk ratios, rate ratios and interactions. Data are R's, or simulated."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from skrisk import Cox, epi, follow_up
from skrisk.exceptions import InputError
from tests.r_reference import assert_close, cases, load

PLAIN = {"missing": "drop", "splines": None}
REFERENCES = cases("linear") | cases("poisson")


def simulated(n_rows=600):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "site": rng.choice(list("abc"), n_rows),
            "sex": rng.choice(["female", "male"], n_rows),
            "age": rng.normal(50, 10, n_rows),
            "years": rng.uniform(0.5, 4, n_rows),
        }
    )
    effect = 0.03 * (data["age"] - 50) + 0.5 * (data["site"] == "c")
    falls = rng.poisson(data["years"] * np.exp(effect - 1))
    return data.assign(falls=falls, fell=1 * (falls > 0), score=rng.normal(10 * effect, 4))


DATA = simulated()
MEASURES = {
    "mean_difference": ("score", {}),
    "risk_ratio": ("fell", {}),
    "rate_ratio": ("falls", {"person_time": "years"}),
}


def table_of(case, **options):
    given = {key: x for key, x in case["options"].items() if key != "path"}
    given |= {"survey_strata": given.pop("strata")} if "strata" in given else {}
    measure = "rate_ratio" if "person_time" in given else "risk_ratio"
    measure = "mean_difference" if case["id"] in cases("linear") else measure
    table = getattr(epi, f"{measure}_table")(
        load(case), case["outcome"], case["features"], **PLAIN, **given, **options
    )
    table = table[~table["reference"]]
    return table[measure] if measure == "mean_difference" else np.log(table[measure]), table["se"]


@pytest.mark.parametrize("case", REFERENCES.values(), ids=REFERENCES)
def test_plain_variances_are_those_of_svyglm(case):
    coef, se = table_of(case, variance="plain")
    assert_close(coef, [case["results"]["coef"][term] for term in coef.index], 1e-6)
    assert_close(se, [case["results"]["se_design"][term] for term in coef.index], 1e-6)


def test_the_default_variance_is_hc3():
    se = table_of(case := REFERENCES["pbc_albumin"])[1]
    assert_close(se, [case["results"]["se_hc3"][term] for term in se.index], 1e-8)


@pytest.mark.parametrize("measure", MEASURES)
def test_the_exposure_functions_take_every_measure(measure):
    outcome, options = MEASURES[measure]
    options = options | {"splines": None}
    table = getattr(epi, f"{measure}_table")(DATA, outcome, ["age", "site"], **options)
    levels = epi.exposure_table(DATA, outcome, "site", ["age"], measure=measure, **options)
    columns = [measure, "se", "lower", "upper", "p"]
    assert_close(levels.loc["Adjusted", columns], table[columns][1:], 1e-8)
    assert ("cases" in levels, "person_time" in levels) == (outcome != "score", outcome == "falls")
    curve = epi.dose_response(
        DATA, outcome, "age", ["site"], at=[45, 55], against=45, measure=measure, **options
    ).curve.iloc[:, 0]
    if measure == "mean_difference":
        assert curve.tolist() == pytest.approx([0, 3], abs=0.8)
    else:
        assert curve.tolist() == pytest.approx([1, table.loc["age", measure] ** 10], rel=0.15)


@pytest.mark.parametrize("measure", MEASURES)
def test_imputation_undoes_missingness_that_depends_on_the_outcome(measure):
    (outcome, options), data = MEASURES[measure], simulated(3000)
    tabulate, is_high = getattr(epi, f"{measure}_table"), data[outcome] > data[outcome].mean()
    is_missing = is_high & (data["site"] == "c") & (data.index % 3 > 0)
    whole, imputed, dropped = (
        tabulate(x, outcome, ["age", "site"], splines=None, missing=how, **options).loc["site[c]"]
        for x, how in [
            (data, "drop"),
            (data.assign(age=data["age"].mask(is_missing)), "impute"),
            (data.assign(age=data["age"].mask(is_missing)), "drop"),
        ]
    )
    assert whole["lower"] < imputed[measure] < whole["upper"]
    assert dropped[measure] < whole["lower"]


def test_an_event_may_be_named_in_a_rate():
    data = DATA.assign(status=DATA["fell"].map({0: "well", 1: "fell"}))
    found = epi.rate_ratio_table(data, "status", ["site"], "years", event="fell")
    totals = DATA.groupby("site")[["fell", "years"]].sum()
    rates = totals["fell"] / totals["years"]
    assert_close(found["rate_ratio"], rates / rates["a"], 1e-8)
    assert_close(found[["cases", "person_time"]], totals, 1e-9)


def test_interactions_get_rows_of_their_own():
    pairs, features = [("site", "sex"), ("age", "sex")], ["site", "sex", "age"]
    table = epi.odds_ratio_table(
        DATA, "fell", features, interactions=pairs, per={"age": 10}, **PLAIN
    )
    glm = smf.logit("fell ~ site * sex + I(age / 10) * sex", DATA).fit(disp=0)
    terms = ["site[b]:sex[male]", "site[c]:sex[male]", "age:sex[male]"]
    assert list(table.index[-3:]) == terms
    assert_close(np.log(table["odds_ratio"][terms]), glm.params.iloc[[4, 5, 7]], 1e-7)
    assert_close(table["p"][terms], glm.pvalues.iloc[[4, 5, 7]], 1e-7)
    without = smf.logit("fell ~ site + age * sex", DATA).fit(disp=0)
    chisq = epi.ChiSquare(2 * (glm.llf - without.llf), 2)
    assert table.loc[terms[0], "variable_p"] == pytest.approx(chisq.p)
    crude = smf.logit("fell ~ I(age / 10) * sex", DATA).fit(disp=0)
    assert np.log(table.loc[terms[2], "crude_odds_ratio"]) == pytest.approx(crude.params.iloc[-1])
    men = DATA[DATA["sex"] == "male"]
    assert table["n"][terms].tolist() == [*men.groupby("site").size()[1:], len(men)]


def test_interactions_go_with_follow_up_splines_and_imputation():
    data, pairs = DATA.assign(age=DATA["age"].mask(DATA.index % 20 == 0)), [("age", "sex")]
    table = epi.hazard_ratio_table(
        data, "years", "fell", ["age", "sex"], interactions=pairs, splines=["age"]
    )
    model = Cox(interactions=pairs).fit(DATA[["age", "sex"]], follow_up(DATA.years, DATA.fell))
    row, expected = table.loc["age:sex[male]"], model.summary().loc["age:sex[male]"]
    assert np.log(row["hazard_ratio"]) == pytest.approx(expected["coef"], abs=expected["se"] / 2)
    assert 0 < row["ph_p"] <= 1


@pytest.mark.parametrize(
    ("outcome", "options", "message"),
    [
        (DATA["falls"] - 1, {"person_time": "years"}, "'y' is negative"),
        (DATA["falls"] / 2, {"person_time": "years"}, "'y' is not a whole number .* person_time="),
        (DATA["fell"] + 1, {"person_time": "years"}, "'y' is coded 1 and 2.* event="),
        (DATA["falls"], {"person_time": "none"}, "'none' is zero.* drop them"),
        (DATA["score"], {}, "'y'.* measure='mean_difference'"),
        (DATA["falls"], {"measure": "risk_ratio"}, "'y'.* measure='rate_ratio'"),
        (DATA["sex"], {"measure": "mean_difference"}, "'y' holds categories"),
        (DATA["fell"], {"measure": "hazard_ratio"}, "does not fit 'y'.* time="),
        (DATA["fell"], {"measure": "risk_ratio", "time": "years"}, "does not fit 'y'"),
        (DATA["fell"], {"measure": "odds_ratio", "person_time": "years"}, "'rate_ratio'"),
        (DATA["fell"], {"measure": "relative_risk"}, "measure must be one of"),
        (DATA["fell"], {"time": "years", "person_time": "none"}, "not both"),
        (DATA["fell"], {"measure": "risk_ratio", "matched": "sex"}, "as cluster="),
        (DATA["score"], {"measure": "mean_difference", "firth": True}, "firth=True has no"),
        (DATA["score"], {"measure": "mean_difference", "event": 1}, "Leave event out"),
        (0 * DATA["score"], {"measure": "mean_difference"}, "'y' has one value"),
    ],
)
def test_an_outcome_that_does_not_fit_is_refused(outcome, options, message):
    data = DATA.assign(y=outcome, none=DATA["years"].where(DATA.index > 0, 0))
    with pytest.raises(InputError, match=message):
        epi.exposure_table(data, "y", "site", **options)


@pytest.mark.parametrize("measure", ["mean_difference", "rate_ratio"])
def test_no_printed_estimate_describes_a_few_participants(measure):
    (outcome, options), rare = MEASURES[measure], DATA.index[DATA["falls"] > 0][:3]
    data = DATA.assign(site=DATA["site"].mask(DATA.index.isin(rare), "d"))
    table = getattr(epi, f"{measure}_table")(
        data, outcome, ["site", "sex"], reference={"site": "c"}, **options
    )
    text = epi.format_table(table).filter(like="(95% CI)")
    # The smallest of the other levels is withheld too, or the total would give the few away.
    assert list(text.index[(text == "\N{EN DASH}").all(axis=1)]) == ["site[a]", "site[d]"]
    assert text.loc["site[c]"].str.endswith("(reference)").all()


@pytest.mark.parametrize("measure", ["mean_difference", "rate_ratio"])
def test_frames_are_imputed_from_any_outcome(measure):
    (outcome, options), data = MEASURES[measure], DATA.assign(age=DATA["age"].mask(DATA.index < 90))
    frames = epi.impute(data, outcome, ["age", "site"], measure=measure, **options)
    found, expected = (
        getattr(epi, f"{measure}_table")(x, outcome, ["age", "site"], **options)
        for x in (frames, data)
    )
    assert_close(found[[measure, "se"]], expected[[measure, "se"]], 1e-9)


def test_aggregated_counts_get_the_models_errors_or_few_degrees_of_freedom():
    cells = DATA.groupby(["site", "sex"], as_index=False)[["falls", "years"]].sum()
    row = epi.rate_ratio_table(cells, "falls", ["site", "sex"], "years").loc["site[c]"]
    assert np.log(row["upper"] / row["rate_ratio"]) / row["se"] == pytest.approx(4.303, abs=1e-3)
    saturated = epi.rate_ratio_table(cells[::2], "falls", ["site"], "years")
    assert saturated.loc["site[c]", "se"] == pytest.approx(
        (1 / cells["falls"][[0, 4]]).sum() ** 0.5
    )
