"""Models as plain JSON files. docs/model-file.md is the format's definition."""

from skrisk._model_file.files import load_model, save_model
from skrisk._model_file.loaded import LoadedModel
