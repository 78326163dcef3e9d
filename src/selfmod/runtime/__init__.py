"""Runs agents: their processes, their runs and the shipped program."""
