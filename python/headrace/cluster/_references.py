"""Carries Ray's references and actor handles in Headrace's own pickles."""

import os
import pickle
from typing import Any

from headrace.cluster._ray import ray
from headrace.runtime import _membership, _pickling

KINDS = (ray.ObjectRef, ray.actor.ActorHandle)


def reduce(reference: Any) -> tuple[Any, ...]:
    context = ray._private.worker.global_worker.get_serialization_context()
    if context.is_in_band_serialization() or not _pickling.hold(reference):
        return _restore, (ray.cloudpickle.dumps(reference),)
    # Ray would keep the object or the actor for ever, unless it believes that it has the pickle.
    context.set_in_band_serialization()
    try:
        return _restore, (ray.cloudpickle.dumps(reference),)
    finally:
        context.get_and_clear_contained_object_refs()
        context.set_out_of_band_serialization()


def _restore(data: bytes) -> Any:
    if _membership.JOB in os.environ:
        from headrace.cluster import _connect

        _connect.ensure()
    return pickle.loads(data)
