"""Recognizes a tool call that a model wrote as text, because its server did not parse it as a call."""

import re
from collections.abc import Collection
from itertools import islice

from selfmod.core.messages import Reply, Request, UserMessage

_NAME = r"[\w.-]{1,100}"
_JSON_OR_NAME = rf"\s*(?:```\w*\s*)?(?:[\[{{<]|{_NAME}\s*[(\[{{<]|\Z)"
# How a call opens in each family's chat template, with enough of what follows to tell it from a mention.
_TAGGED = re.compile(
    "|".join(
        [
            # Hermes, Qwen, GLM, Granite, Phi, Nemotron, Claude
            rf"<\|?(?:\w+:)?(?:tool_?calls?|tool_use|function_?calls?)\|?>(?:call:)?{_JSON_OR_NAME}",
            rf"<function={_NAME}>|<(?:invoke|function) name=",  # Qwen's XML, Llama 3.1
            rf"<\|python_(?:tag|start)\|>{_JSON_OR_NAME}",  # Llama
            rf"\[TOOL_(?:CALLS|REQUEST)\]{_JSON_OR_NAME}|\bfunctools\[\s*\{{",  # Mistral, LM Studio, Phi
            # DeepSeek, Kimi, LFM, Command R, FunctionGemma
            r"<[|\uff5c]tool[_\u2581]calls?[_\u2581](?:section_)?(?:begin|start)[|\uff5c]>|<[|\uff5c]DSML[|\uff5c]",
            r"<\|START_ACTION\|>|<start_function_call>",
            # Harmony, with or without its special tokens
            rf"(?:<\|start\|>)?(?:assistant ?)?(?:<\|channel\|>)?(?:(?:commentary|analysis) )?\bto=functions\.{_NAME}",
        ]
    ),
    re.IGNORECASE,
)
_NAME_KEY = rf"""["'](?:name|tool|tool_name|function|action)["']\s*:\s*["']({_NAME})["']"""
_ARGUMENTS_KEY = r"""["'](?:arguments|parameters|params|args|input|tool_input|action_input)["']\s*:"""
# It is not parsed, since a server most often gives up on a call because its JSON is broken.
_JSON = re.compile(
    rf"{_NAME_KEY}\s*,\s*{_ARGUMENTS_KEY}|\A[\[\s]*\{{\s*{_ARGUMENTS_KEY}.*{_NAME_KEY}", re.DOTALL
)
_PYTHON = re.compile(rf"(?:\[|print\()?({_NAME})\((?:\w+\s*=.*)?\)[\])]?", re.DOTALL)
_LONE_FENCE = re.compile(r"```(?:json|xml|tool\w*)?[ \r]*\n((?:(?!\n```).)*)\n```", re.DOTALL)
_CODE = re.compile(
    r"^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)|`[^`\n]+`|^(?: {4}|\t|> )[^\n]*", re.DOTALL | re.MULTILINE
)
_OPENS_JSON = re.compile(r"^(?:\[\s{0,20})?\{", re.MULTILINE)
_FORMAT_WORD = re.compile(r"functions?|functools|call|to|json|(assistant)?(commentary|analysis)?")
_MAX_OPENINGS = 50


def is_written_call(text: str, request: Request) -> bool:
    """Whether `text` tries to call a tool. One that quotes a call, or shows one within an explanation, does not."""
    if not any(sign in text for sign in "<[{("):
        return False
    text, offered = text.strip(), {tool.name for tool in request.tools}
    if fenced := _LONE_FENCE.fullmatch(text):
        text = fenced[1].strip()
    # Code is blanked out, so that each place in `prose` is the same place in `text`.
    prose = _CODE.sub(lambda code: " " * len(code[0]), text)
    tasks = (each.text for each in reversed(request.messages) if isinstance(each, UserMessage))
    found = _is_tagged(text, prose, offered, None if fenced else next(tasks, "")) or _is_bare(
        text, prose, offered
    )
    return found and not any(text in each.text for each in request.messages if not isinstance(each, Reply))


def _is_tagged(text: str, prose: str, offered: Collection[str], task: str | None) -> bool:
    """With a `task`, a reply of nothing but a call counts whatever tool it names, unless the task is about its tag."""
    ends_as_call = text.endswith((">", "}", "]", ")"))
    for tag in islice(_TAGGED.finditer(text), _MAX_OPENINGS):
        start = tag.start()
        if prose[start] == " ":
            continue
        opens_line = start == 0 or text[start - 1] == "\n"
        if (opens_line or ends_as_call) and _tool_named(text[start:]) in offered:
            return True
        if start == 0 and ends_as_call and task is not None and tag[0][:10] not in task:
            return True
    return False


def _tool_named(call: str) -> str:
    named = re.search(_NAME_KEY, call)
    # Otherwise it is the first word that is no part of a tag or of the format.
    plain = re.sub(r"<(?:function=|(?:invoke|function) name=)|<[^<>]{0,40}>|\[[A-Z_]+\]", " ", call[:500])
    words = (word for word in re.findall(r"[\w-]+", plain) if not _FORMAT_WORD.fullmatch(word))
    first = next(words, "")
    return named[1] if named and "{" in plain.partition(first)[0] else first


def _is_bare(text: str, prose: str, offered: Collection[str]) -> bool:
    """A call with no tag counts only where it names an offered tool, and makes up the reply or its last lines."""
    if python := _PYTHON.fullmatch(text):
        return python[1].rpartition(".")[2] in offered
    start = _OPENS_JSON.search(prose)
    if start is None or not text.endswith(("}", "]", '"')):
        return False
    call = _JSON.search(text[start.start() :])
    return call is not None and (call[1] or call[2]).rpartition(".")[2] in offered
