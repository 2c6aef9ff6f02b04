"""A study's steps run on Dask's worker processes, and survive the loss of one."""

import os

import joblib
from distributed import Client, LocalCluster, WorkerPlugin

from skrisk import ExposureStudy, PredictionStudy, RiskFactorStudy, ScanStudy
from tests.study import stored


class DiesOnce(WorkerPlugin):
    """The first worker to finish a task ends its own process, and the result is lost with it."""

    def __init__(self, marker):
        self.marker = marker

    def transition(self, key, start, finish, **options):
        if start == "executing":
            try:
                self.marker.touch(exist_ok=False)
            except FileExistsError:
                return
            os._exit(1)


def test_the_results_are_those_of_one_process(tmp_path):
    data = stored.simulated("missing", 300)
    studies = [
        ExposureStudy("y", "smoker", ["age"], subgroups=["sex"]),
        RiskFactorStudy("y", exposure="smoker", n_resamples=2, random_state=0),
        PredictionStudy("y", n_resamples=2, random_state=0),
        ScanStudy(["y"], ["smoker", "noise"], ["sex"]),
    ]
    expected = [study.fit(data).to_text() for study in studies]
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        client.register_plugin(DiesOnce(tmp_path / "died"))
        with joblib.parallel_config("dask"):
            found = [study.fit(data).to_text() for study in studies]
    assert (tmp_path / "died").exists()
    assert found == expected
