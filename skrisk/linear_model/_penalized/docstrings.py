"""The parts of their docstrings that the penalised models share."""

from collections.abc import Callable
from typing import TypeVar

from skrisk._options import MODEL_PARAMETERS, documented

_Model = TypeVar("_Model", bound=type)

_PATH = """
    Parameters
    ----------
    alpha : float, optional
        A fixed penalty, on the scale of the mean loss. By default ``criterion`` chooses it.
    alphas : int or array-like, default=100
        The number of penalties on the path, or the penalties themselves.
    criterion : {"auto", "bic", "aic", "ebic", "cv"}
        How the model is chosen from the path. "auto" is an extended BIC of each model's
        unpenalised refit, whose n is the number of cases, and it returns that refit. The other
        information criteria are as published, and "cv" is cross-validation. The default is "cv"
        for the elastic net, and "auto" for the others.
    splines : "auto", list or dict, optional
        The continuous variables that may be splines: all that have enough distinct values, those
        listed, or those with their knots, as in ``Logistic``. Each term of a spline is penalised
        on its own; the group lasso tells better whether there is non-linearity.
    penalty_factor : dict or array-like, optional
        Multipliers of the default penalty, by column or term. They are never rescaled;
        ``{"age": 0}`` keeps age in, unpenalised.
    alpha_min_ratio : float, optional
        The smallest penalty as a share of the largest: 0.01, or less where the cohort is large
        enough to need it.
    cv : int, splitter or list of splits, optional
        The folds of ``criterion="cv"``, by default 5. A number gives stratified folds,
        shuffled the same way each time. A splitter such as ``GroupKFold`` is given ``cluster``.
        Other criteria refuse this option, unless it is a list of splits: "auto" then
        cross-validates, and the others need none.
    scoring : str or callable, optional
        A scikit-learn scorer for ``criterion="cv"``. The default is the model's own loss.
    one_se : bool, default=False
        Take the largest penalty within one standard error of the best cross-validated score.
    tol : float, default=1e-3
        The largest violation of the optimality conditions on the path, as a share of the
        penalty. The chosen model is always solved to 1e-8 or better.
    max_iter : int, default=100
        The most Newton steps for one penalty.
    n_jobs : int, optional
        Folds to fit at once.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    term_names_, term_scales_ : ndarray of shape (n_terms,)
        Each term's name and standard deviation.
    feature_importances_ : ndarray of shape (n_columns,)
        The standard deviation of each column's effect on the linear predictor.
    alpha_ : float
        The chosen penalty.
    alphas_ : ndarray of shape (n_alphas,)
        The path's penalties, decreasing. Under "auto" the default path ends early once many
        groups have entered in vain.
    coef_path_ : ndarray of shape (n_alphas, n_terms)
        The penalised coefficients at each penalty.
    refit_ : {"mle", "firth"} or None
        How the selected terms were refitted under "auto"; None if ``coef_`` lies on the path.
    df_path_ : ndarray of shape (n_alphas,)
    criterion_ : str
        What ``criterion_path_`` holds.
    criterion_path_ : ndarray of shape (n_alphas,)
        Lower is better. Under "cv" it is the mean loss (a score is negated), and
        ``criterion_se_path_`` its standard error. Under "auto", a model that cannot win is not
        refitted and has an upper bound.
    n_iter_ : int
        The most Newton steps that a penalty took.
    """
LOGISTIC = """
    The loss is the mean log loss.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_terms)
        Log odds ratios of ``classes_[1]``, in the input's units.
    intercept_ : ndarray of shape (1,)
    intercept_path_ : ndarray of shape (n_alphas,)

    Examples
    --------
    >>> from skrisk.datasets import make_cohort
    >>> X, y = make_cohort(return_X_y=True, random_state=0)
    >>> "age" in {model}().fit(X, y).selected_features_
    True
    """
LINEAR = """
    The loss is half the mean squared error. The ridge penalty and the pilot estimate are measured
    in standard deviations of ``y``, so that its unit changes no selection.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,)
        Mean differences, in the input's units.
    intercept_ : float
    intercept_path_ : ndarray of shape (n_alphas,)

    Examples
    --------
    >>> from skrisk.datasets import load_nhefs
    >>> data = load_nhefs().dropna(subset="weight_change")
    >>> X, y = data[["age", "sex", "quit_smoking"]], data["weight_change"]
    >>> "age" in {model}().fit(X, y).selected_features_
    True
    """
POISSON = """
    The loss is half the mean Poisson deviance, and ``fit`` takes ``person_time``. The criterion
    "auto" allows for overdispersion; "aic", "bic" and "ebic" do not.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,)
        Log rate ratios, in the input's units.
    intercept_ : float
    intercept_path_ : ndarray of shape (n_alphas,)

    Examples
    --------
    >>> from skrisk.datasets import load_nhefs
    >>> data = load_nhefs()
    >>> X, y, years = data[["age", "bmi"]], data["death"], data["years"]
    >>> "age" in {model}().fit(X, y, person_time=years).selected_features_
    True
    """
COX = """
    The loss is minus the log partial likelihood, over the total weight of the rows.
    ``transform`` keeps the columns of ``strata``.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,)
        Log hazard ratios of the event, in the input's units. Each competing cause has a path
        and a choice of its own, which only ``predict_risk`` shows.

    Examples
    --------
    >>> from skrisk.datasets import load_nhefs
    >>> X, y = load_nhefs(return_X_y=True)
    >>> X = X[["age", "bmi"]]
    >>> "age" in {model}().fit(X, y).selected_features_
    True
    """


def documented_for(family: str) -> Callable[[_Model], _Model]:
    """Complete a model's docstring from its family's text and its penalty's, the first base."""

    def complete(model: _Model) -> _Model:
        own = family.format(model=model.__name__), model.__bases__[0].__doc__
        return documented(*own, _PATH, MODEL_PARAMETERS)(model)

    return complete
