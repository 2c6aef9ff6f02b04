import inspect

import pytest

import skrisk
from skrisk import epi
from skrisk._command import main
from skrisk._command.options import COMMANDS, STUDIES


class Stop(Exception):
    pass


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def refusal():
    """Run the command, which must stop with one message."""

    def run(command, *more):
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), *more])
        assert stop.value.code.startswith("skrisk: error: ")
        return stop.value.code

    return run


@pytest.fixture
def started(monkeypatch):
    """Run the command up to the study's first step. Returns the study and the table it is given."""

    def stop(study, data):
        raise Stop(study, data)

    def run(*arguments):
        with monkeypatch.context() as patch:
            for name in STUDIES:
                patch.setattr(getattr(skrisk, COMMANDS[name].study), "fit", stop)
            with pytest.raises(Stop) as stopped:
                main(arguments)
        return stopped.value.args

    return run


@pytest.fixture
def studied(started):
    return lambda file, *flags: started(str(file), "--outcome", "ill", *flags)


@pytest.fixture
def ratios(studied):
    """The odds ratios of a file under the command's flags, without the cost of a whole study."""

    def run(file, *flags):
        study, data = studied(file, *flags)
        shared = inspect.signature(epi.odds_ratio_table).parameters
        options = {name: value for name, value in study.get_params().items() if name in shared}
        options |= {"features": list(data.columns.drop("ill")), "splines": None, "missing": "drop"}
        return epi.odds_ratio_table(data, **options)

    return run
