"""Runs agents: their processes, their schedulers and their runs."""
