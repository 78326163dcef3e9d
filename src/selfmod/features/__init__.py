"""What an agent can have and do, with a folder for each. A feature's class is in its `__init__.py`."""
