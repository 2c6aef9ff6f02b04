"""Every check that suspects a column of meaning something else than it seems to.

A check returns open questions and changes nothing. Tables and studies ``refuse`` them all at once;
estimators ``warn_of`` them and go on.
"""

from skrisk._checks.candidates import Candidates, Check
from skrisk._checks.codes import code_questions, count_outliers, suspected_codes, warn_of_codes
from skrisk._checks.identifiers import identifier_notes, identifiers
from skrisk._checks.leaks import leaks, restatements, time_questions
from skrisk._checks.matched_sets import matched_sets, warn_of_sets
from skrisk._checks.skip_patterns import (
    Skipped,
    absent_gates,
    fill_skipped,
    find_patterns,
    find_skipped,
    skip_patterns,
    warn_of_patterns,
)
from skrisk._checks.whole_table import confirm_blanks, confirm_limits, open_questions, read_or_ask
from skrisk._text.questions import Answer, OpenQuestionsError, Question, refuse, warn_of
