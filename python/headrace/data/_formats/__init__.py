"""Conversion between the engine's blocks and what users see. docs/types.md has the rules.

`_pandas`, `_tensor_array` and `_tensor_math` import pandas, so they are imported when first needed.
"""

from headrace.data._formats._export import check_format, exporter
from headrace.data._formats._import import to_block
from headrace.data._formats._rows import block_of_rows, rows_of

__all__ = ["block_of_rows", "check_format", "exporter", "rows_of", "to_block"]
