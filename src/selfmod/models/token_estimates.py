"""Estimates a reply's tokens where its provider does not count them. Each client in `hosted/` prices them."""

from dataclasses import replace

from selfmod.core.messages import Reply, Request
from selfmod.core.tokens import tokens_in, with_estimates


def with_usage(reply: Reply, request: Request) -> Reply:
    # The embedded model counts its own tokens, and for some replies it uses none.
    if (reply.usage.input_tokens and reply.usage.output_tokens) or reply.model.startswith("local:"):
        return reply
    written = tokens_in(reply) if reply.text or reply.calls else 0
    return replace(reply, usage=with_estimates(reply.usage, request, written))
