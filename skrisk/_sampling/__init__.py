"""How the rows were sampled and weighted."""

from skrisk._sampling.survey import Survey, read_clusters
from skrisk._sampling.weights import Weights, quantiles, read_weights
