"""The sentences that open the report. Each is derived from the result that it describes."""

from collections.abc import Iterator

from skrisk.study._factors.results import FactorResults, main_estimates
from skrisk.study._report._exposure import MOST_DESCRIBED, quoted_ratio
from skrisk.study._report._prediction import discrimination
from skrisk.study._report._words import Words, counted, joined, with_interval


def factors(results: FactorResults, words: Words) -> Iterator[str]:
    candidates = counted(len(results.description.features), "candidate variable")
    leading = [[name] for name in results.selection.selected_features or []]
    if results.selection.ranking is not None:
        leading = results.selection.ranking.groups
        named = [" or ".join(map(words.name, group)) for group in leading]
        how_many = f"only {named[0]} was" if named else "none was"
        if len(leading) > 1:
            how_many = f"{len(leading):,} were"
            how_many += ", alone or in a group," * any(len(group) > 1 for group in leading)
        yield f"Of {candidates}, {how_many} significant after correction for multiple testing."
        if len(leading) > 1:
            yield f"In order of importance they were {joined(named)}."
    for group in [x for x in leading if x != [results.roles.exposure]][:MOST_DESCRIBED]:
        if len(group) == 1:
            yield from _association(group[0], results, words)
        else:
            yield (
                f"The data show that at least one of {words.names(group)} matters, but not which: "
                "they nearly stand in for one another, so their adjusted estimates are imprecise."
            )


def _association(name: str, results: FactorResults, words: Words) -> Iterator[str]:
    table, curve = results.ratios, results.selection.curves.get(name)
    if table is None:
        return
    kind = "adjusted" if words.measure in table else "crude"
    own = main_estimates(table)[table.index.map(table.attrs["variables"]) == name]
    is_spline = "bends" in own and own["bends"].any()
    is_curved = is_spline or results.selection.shapes.get(name) == "curve"
    if curve is not None and is_curved and curve.overall_p < 0.05:
        yield f"{words.shape(curve)}."
        return
    # A level with a handful of cases has the wildest ratio, and says the least. A factor can be
    # significant as a whole though every level's interval includes no effect.
    usable = own[~own["reference"] & ~own["sparse"] & (own["p"] < 0.05)]
    if len(usable):
        ratio = quoted_ratio(usable["p"].idxmin(), own, words)
        ratio += ", an average over a non-linear association" * bool(is_spline)
        yield f"For {words.name(name)}, the {kind} {words.ratio} was {ratio}."


def model(results: FactorResults, words: Words) -> Iterator[str]:
    selection, found = results.selection, results.findings
    if selection.selected_features is None:
        return
    selected = [name for name in found.index if name in selection.selected_features]
    if selected and set(selected) == set(found["rank"].dropna().index):
        yield f"For prediction, the lasso selected the same variable{'s' * (len(selected) > 1)}."
    elif selected:
        yield f"For prediction, the lasso selected {words.names(selected)}."
    else:
        yield "For prediction, the lasso selected none, so its model gives everyone the same value."
    groups = [] if selection.ranking is None else selection.ranking.groups
    if selection.ranking is not None:
        yield from _against_the_ranking(selected, groups, words)
    shares = found["stability"].copy()
    if selection.stability is not None:
        for group in groups:
            shares[group] = selection.stability.selections[group].any(axis=1).mean()
    if unstable := [name for name in selected if shares[name] < 0.5]:
        yield f"Fewer than half of the refits on random halves kept {words.names(unstable)}."
    if selection.boosting is not None:
        confirmed = words.names(selection.boosting.confirmed) or "no variable"
        if selected and set(selected) == set(selection.boosting.confirmed):
            confirmed = "that choice"
        yield f"Gradient boosting confirmed {confirmed}."
    if selected and "reduced" in (validated := results.validation.validation):
        row, measure = discrimination(validated["reduced"].summary().index)
        aucs = {
            name: with_interval(*result.summary().loc[row, ["estimate", "lower", "upper"]])
            for name, result in validated.items()
        }
        full = f", against {aucs['full']} with every variable" if "full" in aucs else ""
        yield (
            f"The selected model's validated {measure}{words.validated_by} was "
            f"{aucs['reduced']}{full}."
        )


def _against_the_ranking(
    selected: list[str], groups: list[list[str]], words: Words
) -> Iterator[str]:
    """Why the selection differs from the ranking, wherever it does."""
    for group in groups:
        if 0 < len(kept := [name for name in group if name in selected]) < len(group):
            others = words.names(name for name in group if name not in kept)
            yield f"In that model, {words.names(kept)} also stood in for {others}."
    if extra := [name for name in selected if not any(name in group for group in groups)]:
        yield (
            "The lasso does not control false positives, so its choice of "
            f"{words.names(extra)} does not establish an association."
        )
    if absent := [group for group in groups if set(group).isdisjoint(selected)]:
        named = joined([" or ".join(map(words.name, group)) for group in absent])
        yield f"Though significant, {named} added too little to the fit for the lasso's criterion."


def cautions(results: FactorResults, words: Words) -> Iterator[str]:
    described, table = results.description, results.ratios
    if (incomplete := described.flow.loc["incomplete", "rows"]) and not words.is_complete_case:
        yield (
            f"Missing values were imputed in {counted(incomplete, 'row')}."
            if described.n_imputations
            else f"The adjusted estimates leave out {counted(incomplete, 'incomplete row')}."
        )
    if len(informative := described.missing.index[described.missing["goes_with_outcome"]]):
        yield f"The missingness of {words.names(informative)} goes with the outcome."
    if described.excluded:
        yield f"Set aside before modelling: {words.names(described.excluded)}."
    if table is not None and table.attrs.get("proportional_hazards", {}).get("p", 1) < 0.05:
        varying = table.index[table["variable_ph_p"] < 0.05].map(table.attrs["variables"]).unique()
        which = f" for {words.names(varying)}" if len(varying) else ""
        yield f"The hazards were not proportional{which}, so a ratio is an average over follow-up."
    yield "These are associations in this cohort. They do not show cause."
