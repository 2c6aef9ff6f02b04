import inspect
import pickle
import re
from typing import Unpack

import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone

from skrisk import epi, linear_model, metrics, plot
from skrisk._options import MissingOptions, documented

PUBLIC = [getattr(x, name) for x in (epi, linear_model, metrics, plot) for name in x.__all__]
DESCRIBED = [x for x in PUBLIC if "Parameters\n" in x.__doc__]


@pytest.mark.parametrize("public", DESCRIBED, ids=lambda x: x.__name__)
def test_the_docstring_describes_exactly_the_signature(public):
    entries = inspect.getdoc(public).split("Parameters\n")[1].split("\n\n")[0]
    described = ", ".join(re.findall(r"(?m)^(\w[\w, ]*?) :", entries)).split(", ")
    assert sorted(described) == sorted(inspect.signature(public).parameters)


def test_a_signature_shows_shared_options_with_their_defaults():
    missing = inspect.signature(epi.exposure_table).parameters["missing"]
    assert (missing.default, missing.kind) == ("impute", missing.KEYWORD_ONLY)
    assert 'missing : {"impute", "drop"}, default="impute"\n' in epi.exposure_table.__doc__
    assert pickle.loads(pickle.dumps(epi.exposure_table)) is epi.exposure_table


def test_a_misspelt_option_is_refused_with_the_nearest():
    data = pd.DataFrame({"arm": ["a", "b"], "w": [1, 2]})
    with pytest.raises(TypeError, match=r"baseline_table\(\).*'wieghts'. Did you mean 'weights'"):
        epi.baseline_table(data, "arm", wieghts="w")
    with pytest.raises(TypeError, match="'ties'"):
        epi.odds_ratio_table(data, "arm", ["w"], ties="efron")


def test_an_estimator_can_take_a_group_of_options():
    @documented()
    class Study(BaseEstimator):
        """A study."""

        def __init__(self, outcome, **options: Unpack[MissingOptions]):
            vars(self).update(options, outcome=outcome)

    params = clone(Study("ill", weights="w")).get_params()
    assert (params["weights"], params["missing"]) == ("w", "impute")
    assert "\ncluster : str or int, optional\n" in Study.__doc__
