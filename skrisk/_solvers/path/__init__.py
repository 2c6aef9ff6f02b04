"""The one solver for penalised paths: a lasso is a group lasso with groups of one."""

from skrisk._solvers.path.basis import Basis
from skrisk._solvers.path.penalty import Penalty
from skrisk._solvers.path.problem import Problem
from skrisk._solvers.path.solutions import Solutions, StopRule, never
from skrisk._solvers.path.standardization import NotFiniteError
from skrisk._solvers.rows.sources import Source, source_of
