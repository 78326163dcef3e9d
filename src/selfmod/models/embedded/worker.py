"""The child process that holds the model, and speaks lines of JSON to `engine.py`.

mistralrs logs to the terminal, cannot be interrupted while it loads, and keeps the memory that quantizing
took. A process of its own contains all three.
"""

import json
import os
import queue
import re
import sys
import threading
from pathlib import Path
from typing import Any

from selfmod.core.errors import ModelError
from selfmod.models.embedded import weights

_TEMPLATE = "opening.jinja"
_LOOP_CHARS = 120


def opening_template(folder: Path) -> str:
    """The model's chat template, changed so that the last message opens the reply and is continued."""
    file = folder / "chat_template.jinja"
    if file.exists():
        template = file.read_text("utf-8")
    else:
        template = json.loads((folder / "tokenizer_config.json").read_bytes()).get("chat_template")
    if isinstance(template, list):
        template = next((entry["template"] for entry in template if entry["name"] == "default"), None)
    if not template:
        raise ModelError(f"{folder} has no chat template. Name an instruction-tuned model.")
    head = "{% set opening = messages[-1]['content'] %}{% set messages = messages[:-1] %}"
    return head + str(template).removesuffix("\n") + "{{ opening }}"


def special_tokens(folder: Path) -> list[str]:
    added = json.loads((folder / "tokenizer.json").read_bytes()).get("added_tokens", [])
    return [token["content"] for token in added if token.get("special") and len(token["content"]) > 1]


def defuse(text: str, special: list[str]) -> str:
    """Break each special token with a zero-width space, so that it is read as ordinary text."""
    for token in special:
        text = text.replace(token, f"{token[0]}\u200b{token[1:]}")
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def goes_in_circles(text: str) -> bool:
    """Whether it ends in one phrase, five times or more. A small model never finds its way out of that."""
    tail = text[-_LOOP_CHARS:]
    return len(tail) == _LOOP_CHARS and any(tail[n:] == tail[:-n] for n in range(1, _LOOP_CHARS // 5 + 1))


class Worker:
    def __init__(self) -> None:
        self._host = os.fdopen(os.dup(1), "w")
        self._jobs: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._cancelled = -1
        # Python's stderr stays on the terminal for the download's progress bar. Native code writes nowhere.
        sys.stderr = os.fdopen(os.dup(2), "w")
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)

    def send(self, **message: object) -> None:
        print(json.dumps(message), file=self._host, flush=True)

    def listen(self) -> None:
        for line in sys.stdin:
            message = json.loads(line)
            if "cancel" in message:
                self._cancelled = message["cancel"]
            else:
                self._jobs.put(message)
        os._exit(0)

    def serve(self, source: str) -> None:
        import mistralrs

        library: Any = mistralrs  # Its stubs type the model selectors as unrelated classes.
        built = False

        def progress(text: str) -> None:
            self.send(progress=text)

        def quantize(target: Path) -> None:
            nonlocal built
            (target / _TEMPLATE).write_text(opening_template(original), "utf-8")
            which = library.Which.Plain(model_id=str(original), write_uqff=str(target / "model.uqff"))
            library.Runner(which, in_situ_quant=weights.QUANTIZATION, token_source="none")
            built = True

        original = weights.locate(source, progress)
        folder = weights.quantized(original, quantize, progress)
        if built:
            self.send(restart=True)
            return
        shards = sorted(file.name for file in folder.glob("*.uqff"))
        try:
            runner = library.Runner(
                library.Which.Plain(model_id=str(folder), from_uqff=shards),
                jinja_explicit=str(folder / _TEMPLATE),
                token_source="none",
            )
        except Exception as error:
            raise ModelError(f"Could not load {source}: {error}. Delete {folder} to rebuild it.") from error
        special = special_tokens(folder)
        self.send(window=runner.max_sequence_length())
        while True:
            job = self._jobs.get()
            messages = [{"role": role, "content": defuse(text, special)} for role, text in job["messages"]]
            try:
                request = library.ChatCompletionRequest(messages, "default", stream=True, **job["options"])
                self._stream(runner.send_chat_completion_request(request), job)
            except ValueError as error:
                self.send(error=str(error))

    def _stream(self, chunks: Any, job: dict[str, Any]) -> None:
        pieces: list[str] = []
        for chunk in chunks:
            choice = chunk.choices[0]
            if choice.delta.content:
                self.send(piece=choice.delta.content)
                pieces.append(choice.delta.content)
            if choice.finish_reason:
                tokens = [chunk.usage.prompt_tokens, chunk.usage.completion_tokens] if chunk.usage else [0, 0]
                self.send(finish=choice.finish_reason, tokens=tokens)
                return
            if "grammar" not in job["options"] and goes_in_circles("".join(pieces[-_LOOP_CHARS:])):
                # The engine counts tokens only at its own end, so these are estimates.
                self.send(
                    finish="length", tokens=[sum(len(text) for _, text in job["messages"]) // 4, len(pieces)]
                )
                return
            if self._cancelled == job["id"]:
                break  # Dropping the stream is what stops the generation.
        self.send(error="the completion ended early")


def main(source: str) -> None:
    os.environ["RUST_BACKTRACE"] = "0"  # It would be part of every error message.
    # By default idle threads spin for so long that any other busy program slows the model several times.
    os.environ.setdefault("CANDLE_BARRIER_POOL_SPIN_LIMIT", "200")
    worker = Worker()
    threading.Thread(target=worker.listen, daemon=True).start()
    try:
        worker.serve(source)
    except ModelError as error:
        worker.send(fatal=str(error))
    except BaseException as error:  # A panic in Rust is not an Exception.
        worker.send(fatal=f"The model {source} failed: {error}")
    finally:
        os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
