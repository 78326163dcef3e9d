"""What the host does on a tool's behalf, and within which limits: grants, HTTP, commands, packages, budgets."""
