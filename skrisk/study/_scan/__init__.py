"""The study of many exposures and many outcomes."""
