"""Which factors matter? The steps, results and outline of ``RiskFactorStudy``."""
