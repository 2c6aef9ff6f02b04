"""A table of subgroups as journals print it: events by arm, the estimate, and the interaction."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from skrisk._text import format_interval, format_p
from skrisk.epi._output.disclosure import WITHHELD
from skrisk.epi._output.labels import labelled


def subgroup_text(
    table: pd.DataFrame, words: str, digits: int, labels: Mapping[str, str]
) -> pd.DataFrame:
    """``words`` name the measure. What holds for a whole variable stands in its first row."""
    attrs, rows = table.attrs, []
    exposure, arms = labelled(attrs["exposure"], labels), attrs["arms"]
    counted = "events/N" if attrs["measure"] == "rate_ratio" else "cases/N"
    counted, sides = counted if "cases" in table else "N", {"": "All"}
    if arms:
        exposed = f"{exposure}: {arms[1]}" if len(arms) == 2 else "Exposed"
        sides = {"exposed_": exposed, "unexposed_": f"{exposure}: {arms[0]}"}
    is_first = ~table.index.get_level_values(0).duplicated()
    for row, opens in zip(table.to_dict("records"), is_first, strict=True):
        cells = {
            f"{title}, {counted}": "/".join(
                f"{row[side + x]:,.0f}" for x in ("cases", "n") if x in row
            )
            for side, title in sides.items()
        }
        estimate = row[attrs["measure"]]
        text = format_interval(estimate, row["lower"], row["upper"], digits=digits)
        text += ", Firth" if row["firth"] and not np.isnan(estimate) else ""
        cells[f"{words} (95% CI)"] = WITHHELD if row.get("withheld") else text
        cells["p for interaction"] = format_p(row["interaction_p"]) if opens else ""
        if table["reri"].notna().any():
            values = (row[f"reri{part}"] for part in ("", "_lower", "_upper"))
            is_shown = opens and not np.isnan(row["reri"])
            cells["RERI (95% CI)"] = format_interval(*values, digits=digits) if is_shown else ""
        rows.append(cells)
    terms = {term: f"{exposure}: {level}" for term, level in attrs["levels"].items()}
    keys = [
        (labelled(name, labels), level, *map(terms.get, rest)) for name, level, *rest in table.index
    ]
    return pd.DataFrame(rows, pd.MultiIndex.from_tuples(keys, names=table.index.names))
