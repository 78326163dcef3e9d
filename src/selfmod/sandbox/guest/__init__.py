"""The code that runs in the fork parent and its workers, where this package is named `selfmod_guest`.

It imports only the standard library and, relatively, itself.
"""
