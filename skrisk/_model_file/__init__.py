"""Models as plain data, from a JSON file or a paper. docs/model-file.md defines the format."""

from skrisk._model_file.export.files import export_model
from skrisk._model_file.files import load_model, save_model
from skrisk._model_file.loaded import LoadedModel
from skrisk._model_file.published import published_model
from skrisk._model_file.trusted import trusted_types
from skrisk._model_file.writing import Input, model_inputs
