"""The words that the user reads."""

import re

from selfmod.core.events import Text
from selfmod.core.messages import Request
from selfmod.models.embedded import prompts, values
from selfmod.models.embedded.asker import Asker
from selfmod.models.embedded.engine import Prompt, Turn
from selfmod.models.embedded.history import chat_turns, system_turns

_CHAT_TOKENS = 1024
_SENTENCE_TOKENS = 80
_LONGEST_IN_A_SENTENCE = 300


def say(asker: Asker, text: str) -> str:
    asker.emit(Text(text))
    return text


async def chat(asker: Asker, request: Request) -> str:
    return await _stream(asker, chat_turns(request))


async def go_on(asker: Asker, request: Request, cut: str) -> str:
    """The rest of the `cut` answer to `request`. It starts at the last word, as the engine drops a leading space."""
    return await _stream(asker, chat_turns(request), cut.rsplit(maxsplit=1)[0])


async def _stream(asker: Asker, turns: list[Turn], opening: str = "") -> str:
    prompt = Prompt(turns, opening, max_tokens=_CHAT_TOKENS)
    reply = await asker.ask(prompt, lambda piece: asker.emit(Text(piece)))
    asker.ending = "stop" if reply.whole else "length"
    return reply.text


async def recall(asker: Asker, request: Request, task: str, memories: list[str]) -> str:
    """Answer from memories. In plain chat the model denies knowing anything personal, even with them in view."""
    question = prompts.RECALL_REQUEST.format(memories="\n".join(memories), task=task)
    return await _stream(asker, [*system_turns(request), *prompts.RECALL_EXAMPLES, ("user", question)])


async def report(asker: Asker, request: Request, task: str, result: str) -> str:
    """Say a computed result. The model words a sentence around a slot, so it cannot miscopy the value."""
    if result in ("true", "false"):
        return say(asker, prompts.YES if result == "true" else prompts.NO)
    if "\n" in result or len(result) > _LONGEST_IN_A_SENTENCE:
        return say(asker, result)
    question = prompts.WORD_REQUEST.format(task=task)
    turns = [*system_turns(request), *prompts.WORD_EXAMPLES, ("user", question)]
    sentence = await asker.ask(Prompt(turns, stop=["\n"], max_tokens=_SENTENCE_TOKENS))
    usable = sentence.whole and is_faithful(sentence.text, task)
    return say(asker, sentence.text.strip().replace(prompts.RESULT_SLOT, result) if usable else result)


def is_faithful(sentence: str, task: str) -> bool:
    """Whether the sentence has its slot, and states no number or quotation that the task does not."""
    rest = sentence.replace(prompts.RESULT_SLOT, "")
    return (
        sentence.count(prompts.RESULT_SLOT) == 1
        and re.search(rf"\b{prompts.RESULT_SLOT}\b", sentence) is not None
        and set(values.numbers(rest)) <= set(values.numbers(task))
        and all(quote.rstrip(".,") in task for quote in values.quoted(rest))
    )
