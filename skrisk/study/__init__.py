"""The whole protocol in one call, from a raw table to a report."""

from skrisk.study._factors.study import RiskFactorStudy
from skrisk.study._one_exposure.study import ExposureStudy
from skrisk.study._prediction.study import PredictionStudy
from skrisk.study._report import export_folder as export_folder
from skrisk.study._report import report_file as report_file
from skrisk.study._scan.study import ScanStudy

__all__ = ["ExposureStudy", "PredictionStudy", "RiskFactorStudy", "ScanStudy"]
