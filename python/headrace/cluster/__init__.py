"""Runs a job on a Ray cluster, with an engine on every node. Only this package imports Ray."""
