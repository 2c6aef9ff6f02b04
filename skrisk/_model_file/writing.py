"""A model as the plain values of a file."""

from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrisk._inference import Baseline
from skrisk._pipelines import FlatModel


def model_data(flat: FlatModel) -> dict[str, Any]:
    predictor, classes = flat.predictor, flat.classes
    return {
        "family": flat.family,
        "columns": flat.columns,
        "imputation": flat.imputer.to_data() if flat.imputer else [],
        "terms": predictor.design.to_data(),
        "coefficient_names": predictor.design.coef_names,
        "coefficients": _listed(predictor.coef),
        "intercept": float(predictor.intercept),
        "classes": None if classes is None else [_plain(label) for label in classes],
        "threshold": flat.threshold and dict(zip(("event", "risk"), flat.threshold, strict=True)),
        "correction": flat.correction,
        "baseline": predictor.baseline and _baseline_data(predictor.baseline),
        "recalibration": flat.recalibration and asdict(flat.recalibration),
        "means": _listed(predictor.means),
        "scales": _listed(predictor.scales),
        "df": float(predictor.df) if np.isfinite(predictor.df) else None,
        "covariance": _listed(predictor.covariance),
    } | _ranges_data(predictor.ranges)


def _ranges_data(ranges: NDArray[Any] | None) -> dict[str, Any]:
    if ranges is None or np.isnan(ranges).all():
        return {}
    return {"ranges": [None if np.isnan(ends[0]) else ends for ends in ranges.tolist()]}


def _baseline_data(baseline: Baseline) -> dict[str, Any]:
    strata = [
        {
            "stratum": label,
            "last": hazards.last,
            "times": _listed(hazards.times),
            "increments": _listed(hazards.increments),
            "variances": _listed(hazards.variances),
            "stretches": _listed(hazards.stretches),
            "means": _listed(hazards.means),
        }
        | ({"tabulated": True} if hazards.is_tabulated else {})
        for label, hazards in baseline.strata.items()
    ]
    return {"centres": _listed(baseline.centres), "strata": strata}


def _listed(values: NDArray[Any] | None) -> Any:
    """JSON has no NaN; null stands for it."""
    if values is None:
        return None
    cells = values.astype(object)
    cells[np.isnan(values)] = None
    return cells.tolist()


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label
