"""The Python peers, at their default tolerances. Scaling their input is not timed."""

import warnings

import numpy as np
from scipy import sparse


def standardised(data: dict) -> tuple:
    """Columns with orthonormal groups, and the function that takes a path back to the input."""
    X = data["X"]
    if sparse.issparse(X):
        mean = np.zeros(X.shape[1])
        variance = X.power(2).mean(axis=0) - X.mean(axis=0) ** 2
        transform = sparse.diags(np.maximum(variance, 1e-12) ** -0.5)
        Z = sparse.csc_matrix(X @ transform)
    else:
        mean = X.mean(axis=0)
        Z = np.subtract(X, mean, order="F")
        blocks = np.split(Z, group_starts(data)[1:], axis=1)
        roots = [np.linalg.cholesky(block.T @ block / len(X) + 1e-14) for block in blocks]
        transform = sparse.block_diag([np.linalg.inv(root).T for root in roots], format="csr")
        Z = np.asfortranarray(Z @ transform)

    def to_path(intercepts: list, thetas: list) -> tuple:
        coefs = (transform @ np.transpose(thetas)).T
        return data["alphas"][: len(coefs)], np.ravel(intercepts) - coefs @ mean, coefs

    return Z, to_path


def group_starts(data: dict) -> np.ndarray:
    return np.unique(data.get("groups", np.arange(data["X"].shape[1])), return_index=True)[1]


def adelie(data: dict) -> tuple:
    import adelie as ad

    (Z, to_path), threads = standardised(data), data["threads"]
    matrix = (ad.matrix.sparse if sparse.issparse(Z) else ad.matrix.dense)(Z, n_threads=threads)
    glm = getattr(ad.glm, data["family"])(data["y"])
    options = {"alpha": data["l1_ratio"], "n_threads": threads, "progress_bar": False}
    options |= {"groups": group_starts(data), "early_exit": False}
    if "time" in data:
        glm = ad.glm.cox(np.zeros(len(data["y"])), data["time"], data["y"])
        options["intercept"] = False

    def call() -> object:
        if data["task"] == "cv":
            # cv_grpnet takes the ends of the grid, not the grid.
            grid = {"min_ratio": data["alphas"][-1] / data["alphas"][0]}
            ad.cv_grpnet(
                matrix, glm, n_folds=10, lmda_path_size=len(data["alphas"]), **grid, **options
            )
        return ad.grpnet(matrix, glm, lmda_path=data["alphas"], **options)

    return call, lambda state: to_path(state.intercepts, state.betas.toarray())


def scikit_survival(data: dict) -> tuple:
    from sksurv.linear_model import CoxnetSurvivalAnalysis
    from sksurv.util import Surv

    (Z, to_path), y = standardised(data), Surv.from_arrays(data["y"], data["time"])
    model = CoxnetSurvivalAnalysis(alphas=data["alphas"], l1_ratio=data["l1_ratio"])
    return lambda: model.fit(Z, y), lambda fit: to_path(0 * fit.alphas_, fit.coef_.T)


def warm_started(data: dict, model: object, penalty: object, read: object = None) -> tuple:
    """Refit ``model`` down the grid; ``penalty`` gives its options for an alpha."""
    Z, to_path = standardised(data)

    def call() -> list:
        warnings.simplefilter("ignore")
        fits = (model.set_params(**penalty(alpha)).fit(Z, data["y"]) for alpha in data["alphas"])
        return [
            read(fit) if read else (np.ravel(fit.intercept_)[0], fit.coef_.ravel().copy())
            for fit in fits
        ]

    return call, lambda models: to_path(*zip(*models, strict=True))


def skglm(data: dict) -> tuple:
    from skglm import SparseLogisticRegression

    return warm_started(data, SparseLogisticRegression(warm_start=True), lambda a: {"alpha": a})


def saga(data: dict) -> tuple:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(solver="saga", l1_ratio=1, warm_start=True, random_state=0)
    return warm_started(data, model, lambda alpha: {"C": 1 / (alpha * len(data["y"]))})


def group_lasso(data: dict) -> tuple:
    from group_lasso import LogisticGroupLasso

    # It fits one column of coefficients per class, so its penalty acts as root 2 times ours.
    model = LogisticGroupLasso(data["groups"], l1_reg=0, warm_start=True, supress_warning=True)
    return warm_started(
        data,
        model,
        lambda alpha: {"group_reg": alpha / np.sqrt(2)},
        lambda fit: (np.diff(fit.intercept_.ravel())[0], np.diff(fit.coef_).ravel()),
    )


def scipy_loop(data: dict) -> tuple:
    from scipy import stats

    controls, size = data["X"][data["y"] == 0], int(data["y"].sum())
    expected = [np.bincount(controls[:, j].astype(int)) * size / len(controls) for j in (2, 3, 4)]

    def score(sample: np.ndarray) -> float:
        tests = [stats.ks_2samp(sample[:, j], controls[:, j], method="asymp") for j in (0, 1)]
        for j, counts in zip((2, 3, 4), expected, strict=True):
            tests.append(
                stats.chisquare(np.bincount(sample[:, j].astype(int), minlength=2), counts)
            )
        return sum(test.pvalue for test in tests)

    def call() -> np.ndarray:
        rng = np.random.default_rng(0)
        return max((rng.choice(controls, size, replace=False) for _ in range(1000)), key=score)

    return call, None


def partial_dependence_loop(data: dict) -> tuple:
    from sklearn.inspection import partial_dependence
    from sklearn.linear_model import LogisticRegression

    X = data["X"]
    fitted = LogisticRegression().fit(X, data["y"])
    options = {"grid_resolution": 51, "method": "brute"}
    return lambda: [partial_dependence(fitted, X, [j], **options) for j in range(X.shape[1])], None


def statsmodels_glm(data: dict) -> tuple:
    import statsmodels.api as sm

    terms = sm.add_constant(data["X"])

    def call() -> tuple:
        fit = sm.GLM(data["y"], terms, family=sm.families.Binomial()).fit()
        return fit.params, fit.bse, fit.pvalues, fit.conf_int()

    return call, None


CONTENDERS = {
    "adelie": adelie,
    "scikit-survival": scikit_survival,
    "skglm": skglm,
    "saga": saga,
    "group-lasso": group_lasso,
    "scipy": scipy_loop,
    "scikit-learn": partial_dependence_loop,
    "statsmodels": statsmodels_glm,
}
