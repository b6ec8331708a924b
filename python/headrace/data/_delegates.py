"""What all writes on a cluster share: a last step that turns bundles of rows into receipts.

The step may run twice for one bundle, even at the same time. Only one receipt reaches the caller.
"""

import os
from collections.abc import Callable
from typing import Any

from headrace.data._compute import Workers
from headrace.data._plan import Apart, Apply
from headrace.data._udf import Udf
from headrace.runtime import _membership


def new_attempt() -> str:
    return os.urandom(12).hex()


def writing_step(name: str, write: Callable[[Any], bytes], workers: Workers) -> Apply:
    """`write` is given a bundle as an Arrow table, and returns its receipt."""

    def call(rows: Any) -> Any:
        import numpy as np
        import pyarrow as pa

        receipt = write(rows)
        buffers = [None, pa.py_buffer(np.array([0, len(receipt)])), pa.py_buffer(receipt)]
        return pa.Table.from_arrays([pa.Array.from_buffers(pa.large_binary(), 1, buffers)], [name])

    return Apart(Udf("map_batches", name, call, "pyarrow", True), 0, False, workers)


def out_of_sight(folder: str) -> FileNotFoundError:
    """The error of a worker that does not find the hidden files of its write."""
    node = os.environ[_membership.NODE][:8]
    return FileNotFoundError(
        f"Node {node} ({os.uname().nodename}) does not see the write that has begun in {folder}. "
        "Unless that folder has been removed or overwritten since, it is not shared. Write to "
        "storage that every node reaches, such as S3 or NFS, or start a local path with local:// "
        "to send the rows to this program's node."
    )
