"""A table with its outcome and sampling design, read and checked once."""

from skrisk._cohort.cohort import Cohort, RowCounts
from skrisk._cohort.roles import ColumnRoles, Columns, crossed, is_complete, read_strata
