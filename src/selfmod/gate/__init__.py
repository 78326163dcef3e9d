"""The one way to change an agent: rules, checks, approval and commit. It knows no feature by name."""
