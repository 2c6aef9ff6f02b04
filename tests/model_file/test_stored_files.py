"""The stored files are never rewritten: every release must load them and predict the same."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skrisk import load_model, save_model
from skrisk._model_file.files import MAX_BYTES, checksum
from skrisk.exceptions import InputError
from tests.model_file.models import risks

HERE = Path(__file__).parent
FOLDER = HERE / "format_1"
NAMES = sorted(f"{path.parent.name}/{path.stem}" for path in HERE.glob("format_*/*.json"))
EXPECTED = pd.concat(
    [pd.read_csv(x).add_prefix(f"{x.parent.name}/") for x in HERE.glob("format_*/risks.csv")],
    axis=1,
)
ROWS, GAPS = (pd.read_csv(FOLDER / f"{name}.csv") for name in ("rows", "gaps"))
VALUES = st.sampled_from(
    [None, True, 0, 1, -1, 0.5, 10**400, 1e308, float("nan"), "", "age", "all", "os.system"]
) | st.sampled_from([[], [[]], [0], [None], ["a", "a"], [[1, 2], [3]], {}, {"kind": "number"}])


def predicted(model):
    return risks(model, GAPS if model.__sklearn_tags__().input_tags.allow_nan else ROWS)


def stored(name):
    return json.loads((HERE / f"{name}.json").read_text())


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "model.json"


@pytest.mark.parametrize("name", NAMES)
def test_stored_files_load_and_predict_as_they_did(name, path):
    model = load_model(HERE / f"{name}.json")
    np.testing.assert_allclose(predicted(model), EXPECTED[name], rtol=0, atol=1e-12)
    written = json.loads(save_model(model, path).read_text())
    for key in "software", "checksum":
        written[key] = stored(name)[key]
    assert written == stored(name)


def test_the_manuals_r_script_gave_the_same_risks():
    by_r = pd.read_csv(FOLDER / "risks_by_r.csv")
    assert list(by_r) == ["logistic", "cox", "competing", "recalibrated"]
    for name in by_r:
        found = predicted(load_model(FOLDER / f"{name}.json"))
        np.testing.assert_allclose(found, by_r[name], rtol=0, atol=1e-12)


def test_another_layout_of_the_same_values_is_no_damage(path):
    text = json.dumps(stored("format_1/imputed"), indent=2, sort_keys=True).replace(".0,", ",")
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    np.testing.assert_allclose(
        predicted(load_model(path)), EXPECTED["format_1/imputed"], atol=1e-12
    )


def assert_refused_or_right(path, name):
    try:
        model = load_model(path)
    except InputError:
        return
    np.testing.assert_allclose(predicted(model), EXPECTED[name], rtol=0, atol=1e-12)


@settings(max_examples=300)
@given(st.sampled_from(NAMES), st.floats(0, 1), st.integers(0, 20), st.binary(max_size=2))
def test_damaged_bytes_never_give_another_prediction(path, name, where, n_lost, noise):
    text = (HERE / f"{name}.json").read_bytes()
    at = int(where * len(text))
    path.write_bytes(text[:at] + noise + text[at + n_lost :])
    assert_refused_or_right(path, name)


@st.composite
def edited(draw):
    """A stored file with one value replaced, removed or repeated, at any depth."""
    parent = data = stored(name := draw(st.sampled_from(NAMES)))
    while True:
        key = draw(
            st.sampled_from(list(parent if isinstance(parent, dict) else range(len(parent))))
        )
        if not (parent[key] and isinstance(parent[key], dict | list) and draw(st.integers(0, 5))):
            break
        parent = parent[key]
    edit = draw(st.sampled_from(["replace", "replace", "remove", "repeat"]))
    if edit == "remove":
        del parent[key]
    elif edit == "repeat" and isinstance(parent, list):
        parent.append(parent[key])
    else:
        parent[key] = draw(VALUES)
    return name, data


@settings(max_examples=200)
@given(edited())
def test_edited_values_never_give_another_prediction(path, case):
    path.write_text(json.dumps(case[1]))
    assert_refused_or_right(path, case[0])


# Such a file can be sound and yet another model, with levels of its own and extreme risks.
@pytest.mark.filterwarnings("ignore::skrisk.exceptions.UnseenLevelWarning")
@pytest.mark.filterwarnings("ignore::skrisk.exceptions.OutOfRangeWarning")
@pytest.mark.filterwarnings("ignore::skrisk.exceptions.BlankColumnWarning")
@settings(max_examples=500)
@given(edited())
def test_a_fresh_checksum_lets_no_raw_error_through(path, case):
    path.write_text(json.dumps(case[1] | {"checksum": checksum(case[1])}))
    try:
        found = predicted(load_model(path))
    except InputError:
        return
    assert np.all((found >= 0) & (found <= 1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "not complete, plain JSON"),
        (b"\x80\x04\x95 a pickle", "not complete, plain JSON"),
        (b"[" * 100_000, "not complete, plain JSON"),
        (b"[]", "an object with 'format'"),
        (b'{"format": 3, "anything": "new"}', "format 3, which is newer.*Upgrade"),
        (b'{"format": true}', "format must be a number"),
        (b'{"format": 1, "format": 1}', "a key twice"),
        (b'{"format": 1}', "checksum"),
        (b"[" + b"[]," * 1_100_000 + b"[]]", "too large"),
    ],
    ids=range(9),
)
def test_refusals_say_why(path, text, message):
    path.write_bytes(text)
    with pytest.raises(InputError, match=message):
        load_model(path)


def test_a_huge_file_or_no_file_is_refused(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(2 * MAX_BYTES)
    for name, message in ("huge.json", "limit is 50 MB"), ("absent", "not a file"), ("", "not a f"):
        with pytest.raises(InputError, match=message):
            load_model(tmp_path / name)


def test_nothing_that_a_file_names_is_imported(path):
    data = stored("format_1/logistic")
    data["terms"][0]["kind"] = "colorsys.rgb_to_hls"
    path.write_text(json.dumps(data | {"checksum": checksum(data)}))
    before = set(sys.modules)
    with pytest.raises(InputError, match=r"terms\[0\].kind must be one of"):
        load_model(path)
    assert set(sys.modules) == before
