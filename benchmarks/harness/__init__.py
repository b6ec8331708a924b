"""Runs the jobs, measures them and reports. It imports no engine."""
