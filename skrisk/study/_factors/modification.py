"""Test every candidate for effect modification by the subgroups."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skrisk._inference import Fit, pooled
from skrisk._terms import InteractionTerm
from skrisk.study._tables import Tables

_SIGNIFICANCE = 0.05


def tabulate_interactions(
    tables: Tables, by: str, chosen: Sequence[str], curved: Sequence[str]
) -> pd.DataFrame:
    """Each candidate's score test, beside its main effect, ``by`` and the ``chosen`` variables.

    A variable with opposite effects in two subgroups has none overall, so no selection finds it.
    """
    names = [name for name in tables.people.features if name != by]
    analysis = tables.analysis([*names, by])
    base, every = analysis.design([by, *chosen], curved), analysis.design([*names, by])
    mains, steps, start = [analysis.terms[name] for name in names], [], None
    products = [InteractionTerm(main, analysis.terms[by]) for main in mains]
    for cohort in analysis.completed:
        family, values = analysis.family(cohort), every.read(cohort.select(every.names).table)
        fit = Fit.of(base, cohort.select(base.names), family=family, start=start)
        pairs = zip(mains, products, strict=True)
        steps.append(fit.one_step(np.hstack([x.expand(values) for x in pair]) for pair in pairs))
        start = fit.warm_start
    tests = [
        pooled(own, fit.complete_df).test(slice(main.width, None))
        for main, *own in zip(mains, *steps, strict=True)
    ]
    p = pd.Series([test.p for test in tests], pd.Index(names, name="variable")).sort_values()
    holm = (p * (p.count() - np.arange(len(p)))).cummax().clip(upper=1)
    return pd.DataFrame({"p": p, "p_adjusted": holm, "significant": holm < _SIGNIFICANCE})
