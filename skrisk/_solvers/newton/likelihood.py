"""Any family's log-likelihood as a function of coefficients, plain and with Firth's penalty."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from skrisk._solvers.families import Evaluation, Family
from skrisk._solvers.kernels.squares import weighted_square
from skrisk._solvers.newton.ascent import Objective, Point, StepLimit, ascend, cholesky
from skrisk._solvers.newton.centred import CentredTerms
from skrisk._solvers.newton.higher_derivatives import firth_penalty
from skrisk._typing import Floats, Matrix

# Log odds that change by this much in one step change the information a hundredfold.
_LONGEST_MOVE = 5.0


@dataclass(frozen=True)
class Likelihood:
    """A family's outcomes given terms.

    Every model has a first place for the intercept, which a family without one leaves at zero.
    """

    terms: CentredTerms
    family: Family

    @property
    def tol(self) -> float:
        """The Newton decrement at which the linear predictors are right to about 1e-10."""
        error = 1e-21 + (1e-15 * self.family.off_centre) ** 2
        return error * self.terms.total * self.curvature * self.family.scale**2

    @property
    def curvature(self) -> float:
        """A row's usual curvature, but no less than at a unit of variance: 1 for yes or no."""
        return max(self.family.null_curvature, self.family.scale**-2)

    def eta(self, coef: Floats) -> Floats:
        """The linear predictors, without the offset, of one model or of one in each column."""
        return self.terms.times(coef)

    def at(self, coef: Floats) -> Evaluation:
        return self.family.at(self.eta(coef))

    def gradient(self, residuals: Floats) -> Floats:
        gradient = self.terms.sums(residuals)
        gradient[0] *= self.family.has_intercept
        return gradient

    def derivatives(self, at: Evaluation) -> tuple[Floats, Floats]:
        """The gradient and the information."""
        if type(at) is Evaluation and self.terms.is_partitioned:
            return self.terms.sums(at.residuals), self.terms.cross(at.curvature)
        if type(at) is Evaluation:
            # Independent rows need only one pass, whose blocks can be shared among threads.
            with self.terms.sharing():
                parts = self.terms.map(_derivatives, at.residuals, at.curvature)
                gradient, information = next(parts)
                for part in parts:
                    gradient += part[0]
                    information += part[1]
            return gradient, information
        information = at.information(self.terms.blocks)
        if not self.family.has_intercept:
            # This information is a difference of sums, so it is no more exact than this.
            rounding = 1e-14 * (np.abs(information.diagonal()) + self.terms.moments[1])
            information[np.diag_indices_from(information)] += rounding
            information[0] = information[:, 0] = 0
            information[0, 0] = self.terms.total
        return self.gradient(at.residuals), information

    def plain(self, coef: Floats, root: Floats | None = None) -> Point:
        """The log-likelihood; a given ``root`` stands in for that of the information."""
        if self.terms.is_partitioned and self.family.has_intercept:
            # Independent rows are evaluated where they lie, so nothing per row has to travel.
            sums = self.terms.add_up(partial(_evaluated, coef, root is None), self.family)
            if not np.isfinite(sums[0, 0]):
                return _nowhere(coef)
            return Point(coef, sums[0, 0], sums[1], cholesky(sums[2:]) if root is None else root)
        at = self.at(coef)
        if not np.isfinite(at.loglik):
            return _nowhere(coef)
        if root is not None:
            return Point(coef, at.loglik, self.gradient(at.residuals), root)
        gradient, information = self.derivatives(at)
        return Point(coef, at.loglik, gradient, cholesky(information))

    def firth(self, coef: Floats) -> Point:
        """Add half the log determinant of the information; ``root`` is only approximate."""
        eta = self.eta(coef)
        at = self.family.at(eta)
        if not np.isfinite(at.loglik):
            return _nowhere(coef)
        gradient, information = self.derivatives(at)
        root = cholesky(information)
        added = firth_penalty(self.terms, self.family, eta, at, root)
        if not added.curvature.any():
            return Point(
                coef, at.loglik + added.loglik, gradient + self.gradient(added.residuals), root
            )
        pull, curvature = self.derivatives(added)
        information += curvature
        return Point(coef, at.loglik + added.loglik, gradient + pull, cholesky(information))

    def objective(self, *, firth: bool) -> Objective:
        return self.firth if firth else self.plain

    def safe_share(self, coef: Floats, step: Floats) -> float:
        """How much of ``step`` moves no row's linear predictor by much more than its size.

        A full step can throw a rare exposure so far that rounding erases its information, and
        with it the way back.
        """
        longest = _LONGEST_MOVE * self.family.scale
        excess = np.abs(self.terms.times(step)) / (longest + np.abs(self.eta(coef)))
        return 1 / float(excess.max(initial=1, where=self.terms.weights > 0))


def _nowhere(coef: Floats) -> Point:
    """A model whose risks overflow."""
    return Point(coef, -np.inf, np.zeros_like(coef), np.eye(len(coef)))


def _derivatives(block: Matrix, residuals: Floats, curvature: Floats) -> tuple[Floats, Floats]:
    return block.T @ residuals, weighted_square(block, curvature)


def _evaluated(coef: Floats, needs_information: bool, block: Floats, family: Family) -> Floats:
    at = family.at(block @ coef)
    information = [weighted_square(block, at.curvature)] if needs_information else []
    return np.vstack([np.full(len(coef), at.loglik), at.residuals @ block, *information])


def climb(
    objective: Objective,
    start: Point,
    tol: float,
    limit: StepLimit,
    *,
    firth: bool,
    max_iter: int = 500,
) -> tuple[Point, bool]:
    """Maximise a likelihood; the curvature of Firth's is approximate and needs correcting."""
    return ascend(
        objective, start, tol=tol, max_iter=max_iter, memory=10 if firth else 0, limit=limit
    )
