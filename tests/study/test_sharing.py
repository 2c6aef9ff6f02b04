"""What leaves a study holds no row: its export, and its pickle."""

import io
import pickle
import re

import numpy as np
import pandas as pd
import pytest

from skrisk import ExposureStudy, RiskFactorStudy
from skrisk.exceptions import InputError

INCOME, N_ROWS = 87.654321, 401


@pytest.fixture(scope="module", params=["factors", "exposure"])
def fitted(request):
    """Simulated. The first person alone lacks an age."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"age": rng.normal(60, 9, N_ROWS), "income": rng.normal(50, 9, N_ROWS)})
    data["sex"] = rng.choice(["f", "m"], N_ROWS)
    data["ill"] = 1 * (rng.logistic(size=N_ROWS) < 0.12 * (data["age"] - 68))
    data.loc[0, ["age", "income"]] = np.nan, INCOME
    data.index = [f"patient-{row}" for row in range(N_ROWS)]
    if request.param == "factors":
        return RiskFactorStudy("ill", by="sex", n_resamples=2, random_state=0).fit(data), data
    data["years"] = rng.uniform(1, 9, N_ROWS)
    return ExposureStudy("ill", "sex", ["age", "income"], time="years").fit(data), data


def pickled_with_its_arrays(study):
    arrays, file = [], io.BytesIO()

    class Watching(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, np.ndarray):
                arrays.append(value)

    Watching(file).dump(study)
    return file.getvalue(), arrays


def test_a_pickle_holds_no_row_or_label_and_exports_none(fitted, tmp_path):
    study, data = fitted
    content, arrays = pickled_with_its_arrays(study)
    assert b"patient-" not in content
    assert not [x.shape for x in arrays if {N_ROWS, N_ROWS - 1} & set(x.shape)]
    assert not any(np.isclose(x, INCOME).any() for x in arrays if x.dtype.kind == "f")

    copy = pickle.loads(content)
    assert (copy.to_text(), copy.to_html()) == (study.to_text(), study.to_html())
    assert copy.to_html().count("<img") > 3
    if isinstance(study, RiskFactorStudy):
        assert (copy.comparison_, study.comparison_ is None) == (None, False)
        pd.testing.assert_frame_equal(copy.findings_, study.findings_)
        np.testing.assert_array_equal(copy.predict_proba(data), study.predict_proba(data))
    else:
        pd.testing.assert_frame_equal(copy.sensitivity_, study.sensitivity_)

    files = copy.export(tmp_path)
    assert {x.suffix for x in files} == {".xlsx", ".csv", ".txt", ".pdf", ".svg", ".png"}
    (numbers,) = (pd.read_csv(x, index_col=0) for x in tmp_path.glob("*incomplete_numbers.csv"))
    assert numbers.filter(regex=r"^(n|mean|proportion)\[").drop("age").isna().all(axis=None)
    assert not any("87.65" in x.read_text("utf-8-sig") for x in tmp_path.glob("*.csv"))


@pytest.mark.parametrize("options", [{}, {"exposure": "age"}, {"by": "sex"}])
def test_names_are_refused_and_never_quoted(options):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"seen": np.repeat([f"Quill {x}" for x in range(40)], 6)})
    data["age"], data["sex"] = rng.normal(60, 9, 240), rng.choice(["f", "m"], 240)
    with pytest.raises(InputError, match="'seen' looks like an ID") as error:
        RiskFactorStudy("ill", **options).fit(data.assign(ill=rng.integers(2, size=240)))
    assert "Quill" not in str(error.value)


def test_an_exposure_of_one_person_gives_no_measurement_away(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": ["none", "some"] * 50 + ["odd"], "sex": rng.choice(["f", "m"], 101)})
    data["y"] = np.append(rng.normal(size=100), 87.654321)
    study = ExposureStudy("y", "x", subgroups=["sex"], measure="mean_difference").fit(data)
    assert study.standardized_means_.loc["odd", "mean"] == pytest.approx(87.654321)
    files = [
        x.read_text("utf-8-sig") for x in study.export(tmp_path) if x.suffix in (".csv", ".svg")
    ]
    assert not re.search(r"[ ,>]8[78]\.\d+ ?[(,]", " ".join([study.to_text(), *files]))
    assert "Withheld" in study.to_text()
    copy = pickle.loads(pickle.dumps(study))
    assert copy.sensitivity_["estimate"].isna().tolist() == [True, False]


def test_the_propensity_scores_of_four_people_are_not_drawn():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": ["none"] * 96 + ["some"] * 4, "y": [0, 1] * 50})
    data["age"] = np.append(rng.normal(60, 9, 96), [50, 56, 64, 70])
    study = ExposureStudy("y", "x", ["age"]).fit(data)
    assert "weighted" in study.weighted_
    assert "Overlap of the propensity" not in (page := study.to_html())
    assert "Balance and overlap are not drawn" in page
