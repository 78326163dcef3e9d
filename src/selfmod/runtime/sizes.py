"""The estimates of `selfmod.core.sizes`."""

from selfmod.core.sizes import chars_within, tokens_for, tokens_in, tokens_of

__all__ = ["chars_within", "tokens_for", "tokens_in", "tokens_of"]
