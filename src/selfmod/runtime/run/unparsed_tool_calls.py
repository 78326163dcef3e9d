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
_UNTAGGED = re.compile(
    "|".join(
        [
            rf"""{_NAME_KEY}\s*,\s*(?:["'](?:\w*id|type)["']\s*:[^,]{{1,100}},\s*){{0,2}}{_ARGUMENTS_KEY}""",
            rf"\{{\s*{_ARGUMENTS_KEY}.{{0,2000}}?{_NAME_KEY}",
            rf"""(?<![\w.-])({_NAME})\{{\s*["'}}]""",
            rf"\bAction: *({_NAME})\s+Action Input:",  # ReAct
        ]
    ),
    re.DOTALL,
)
_ABOUT_CALLS = re.compile(r"\b(?:tool|function)[ _-]call|\bcall\b.{0,60}\blooks? like", re.IGNORECASE)
_ABOUT_JSON = re.compile(r"(?<![./])\bjson\b", re.IGNORECASE)
_PYTHON = re.compile(rf"(?:\[|print\()?({_NAME})\((?:\w+\s*=.*)?\)[\])]?", re.DOTALL)
_LONE_FENCE = re.compile(r"```(?:json|xml|tool\w*)?[ \r]*\n((?:(?!\n```).)*)\n```", re.DOTALL)
_CODE = re.compile(
    r"^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)|`[^`\n]+`|^(?: {4}|\t|> )[^\n]*", re.DOTALL | re.MULTILINE
)
_INLINE_CODE = re.compile(r"(?<!`)`[^`\n]+`")
_FORMAT_WORD = re.compile(r"functions?|functools|call|to|json|(assistant)?(commentary|analysis)?")
_MAX_OPENINGS = 50


def is_written_call(text: str, request: Request) -> bool:
    """Whether `text` tries to call a tool. One that quotes a call, or shows one that was asked for, does not."""
    if not any(sign in text for sign in "<[{(") and "Action Input:" not in text:
        return False
    text, offered = text.strip(), {tool.name for tool in request.tools}
    if fenced := _LONE_FENCE.fullmatch(text):
        text = fenced[1].strip()
    # Code is blanked out, so that each place in `prose` is the same place in `text`.
    prose = _CODE.sub(lambda code: " " * len(code[0]), text)
    task = next((each.text for each in reversed(request.messages) if isinstance(each, UserMessage)), "")
    if _TAGGED.search(text):
        calls = [text] if _is_tagged(text, prose, offered, None if fenced else task) else []
    else:
        calls = [] if _is_asked_for(text, task) else _untagged(text, offered)
    read = [each.text for each in request.messages if not isinstance(each, Reply)] if calls else []
    return any(all(call not in each for each in read) for call in calls)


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


def _is_asked_for(text: str, task: str) -> bool:
    """A task may mention JSON and still need a tool, so the key that real calls use must be asked for by name."""
    as_json = _ABOUT_JSON.search(task) and ('"arguments"' not in text or "arguments" in task)
    return bool(as_json or _ABOUT_CALLS.search(task))


def _untagged(text: str, offered: Collection[str]) -> list[str]:
    """The start of each call with no tag that names an offered tool, outside inline code."""
    text = _INLINE_CODE.sub("", text)
    python = _PYTHON.fullmatch(text)
    return [
        call[0] + text[call.end() :].partition("}")[0]
        for call in ([python] if python else islice(_UNTAGGED.finditer(text), _MAX_OPENINGS))
        if "".join(call.groups("")).rpartition(".")[2] in offered
    ]
