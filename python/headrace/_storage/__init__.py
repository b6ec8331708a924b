"""Turns the paths, URIs and file systems that users give into places that the engine can reach."""

from headrace._storage._base import Storage
from headrace._storage._locate import Location, is_node_local, locate, locate_all

__all__ = ["Location", "Storage", "is_node_local", "locate", "locate_all"]
