"""The shipped program, and the host's side of the `agent` interface."""
