"""Found by the children of `headrace run`, which take over its `sys.path`, in place of Ray."""

import importlib
import os
import sys

import headrace
from headrace.compat import _cluster_names, _ray_names
from headrace.runtime import _membership

if _membership.MAPPED in os.environ:
    del sys.modules[__name__]
    _cluster_names.install()
    importlib.import_module(__name__)
else:
    _ray_names.install()
    sys.modules[__name__] = headrace
