"""Transforms that can be fitted on one dataset and applied to others.

Stored preprocessors name their class's module, so each class must stay where it is.
"""

import typing as _typing

from headrace._missing import missing as _missing
from headrace.compat._batch_mapper import BatchMapper
from headrace.data.preprocessors.chain import Chain
from headrace.data.preprocessors.concatenator import Concatenator
from headrace.data.preprocessors.encoder import (
    Categorizer,
    LabelEncoder,
    MultiHotEncoder,
    OneHotEncoder,
    OrdinalEncoder,
)
from headrace.data.preprocessors.imputer import SimpleImputer
from headrace.data.preprocessors.normalizer import Normalizer
from headrace.data.preprocessors.scaler import MaxAbsScaler, MinMaxScaler, StandardScaler

__all__ = [
    "BatchMapper",
    "Categorizer",
    "Chain",
    "Concatenator",
    "LabelEncoder",
    "MaxAbsScaler",
    "MinMaxScaler",
    "MultiHotEncoder",
    "Normalizer",
    "OneHotEncoder",
    "OrdinalEncoder",
    "SimpleImputer",
    "StandardScaler",
]


if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _missing(__name__, name)
