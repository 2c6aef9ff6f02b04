"""How the rows were sampled and weighted."""

from skrisk._sampling.clusters import read_clusters, read_survey_strata
from skrisk._sampling.leverage import RowReader
from skrisk._sampling.sampling import VARIANCES, Sampling, Survey
from skrisk._sampling.weights import Weights, as_repeats, quantiles, read_weights
