"""Cut a path at the last model that uses no more than a number of input columns."""

import numpy as np

from skrisk._solvers.path import Penalty, Problem, Solutions
from skrisk._terms import ModelTerms
from skrisk._typing import Floats, Ints
from skrisk.exceptions import InputError
from skrisk.linear_model._penalized.formulation import Formulation, polish_tol

_SECTIONS = 8
_FINE_ENOUGH = 1e-3
_TIED = 1e-7


class FeatureLimit:
    """The search for ``max_features`` on a problem whose groups are single terms."""

    def __init__(self, whole: Formulation, design: ModelTerms, limit: int, tol: float) -> None:
        assert isinstance(whole.solver, Problem)
        self.whole, self.problem, self.limit, self.tol = whole, whole.solver, limit, tol
        columns = design.term_of_coef[whole.basis.first_terms]
        self._column_starts = np.unique(columns, return_index=True)[1]
        if (forced := len(np.unique(columns[self.problem.penalty.is_free]))) > limit:
            raise InputError(
                f"penalty_factor keeps {forced} columns in, which is more than "
                f"max_features={limit}. Raise max_features."
            )

    def counts(self, path: Solutions) -> Ints:
        in_use = np.logical_or.reduceat(path.thetas[:, 1:] != 0, self._column_starts, axis=1)
        return np.asarray(in_use.sum(axis=1))

    def is_exceeded(self, latest: Solutions) -> bool:
        return bool(self.counts(latest).max(initial=0) > self.limit)

    def falls_short(self, path: Solutions) -> bool:
        """Whether the path ended with room for columns that have yet to enter."""
        available = np.logical_or.reduceat(self.problem.penalty.is_allowed, self._column_starts)
        return bool(self.counts(path).max() < min(self.limit, available.sum()))

    def cut(self, path: Solutions) -> Solutions:
        """End ``path`` with the polished last model within the limit."""
        if not self.is_exceeded(path):
            self.whole.polish(path, len(path) - 1, self.tol)
            return path
        over = int(np.argmax(self.counts(path) > self.limit))
        # A model solved to the path's tolerance can be on the wrong side, so the bracket is wider.
        top = self.problem.path(np.array([self.problem.alpha_max]), self.tol)
        high = path[over - 2 : over - 1] if over > 1 else top
        used = (path.thetas[max(0, over - 2) :, 1:] != 0).any(axis=0)
        penalty = self.problem.penalty
        narrow = Penalty(np.where(used | penalty.is_free, penalty.l1, np.inf), penalty.l2)
        for problem in Problem(self.problem.basis, narrow, self.problem.max_iter), self.problem:
            last = self._search(problem, high, 0.98 * path.alphas[over])
            self.whole.polish(last, 0, self.tol)
            if not self.is_exceeded(last):
                break
        kept = path[: min(over, int(np.sum(path.alphas > last.alphas[0]))) + 1]
        kept[len(kept) - 1 :] = last
        return kept

    def _search(self, problem: Problem, high: Solutions, low: float) -> Solutions:
        """Bisect, several points at a time, between the model ``high`` and the penalty ``low``."""
        while True:
            width = 1 - low / high.alphas[0]
            if width < (_FINE_ENOUGH if self.counts(high)[0] == self.limit else _TIED):
                return high
            alphas: Floats = np.linspace(high.alphas[0], low, _SECTIONS + 1)[1:]
            section = problem.refine(alphas, high.thetas[0], polish_tol(self.tol))
            within = int(np.argmax(np.append(self.counts(section) > self.limit, True)))
            if within == _SECTIONS:
                return section[within - 1 :]
            high, low = section[within - 1 : within] if within else high, alphas[within]
