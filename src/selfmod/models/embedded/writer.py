"""Writing a tool in three short completions: its header, its body, and a call of it."""

import ast
import re
import sys
from dataclasses import dataclass, replace

from selfmod.core.events import Draft, Retrying
from selfmod.core.messages import Json
from selfmod.models.embedded import matching, prompts, source, values
from selfmod.models.embedded.asker import Asker
from selfmod.models.embedded.engine import Prompt, Turn
from selfmod.models.embedded.source import Sketch

# Importing `typing` first is a habit that crowds out the module that would do the work.
_MODULES = "|".join(sorted(name for name in sys.stdlib_module_names - {"typing"} if not name.startswith("_")))
_HEADER = rf'''
start: (IMPORT{{1,3}} "\n")? "def " NAME "(" parameters ") -> " RETURNS ":\n    \"\"\"" SUMMARY
parameter: NAME ": " TYPE
IMPORT: /(import ({_MODULES})(\.[a-z]+)?|from ({_MODULES})(\.[a-z]+)? import \w{{1,30}}(, \w{{1,30}}){{0,3}})\n/
NAME: /[a-z][a-z0-9_]{{0,47}}/
TYPE: /int|float|str|bool|[lL]ist\[(int|float|str)\]/
RETURNS: /int|float|str|bool|list|[lL]ist\[(int|float|str)\]/
SUMMARY: /[A-Z]([^.`"\\\n]|[0-9]\.[0-9]|`[^`"\\\n]{{1,40}}`){{5,140}}\."""#/
'''
_SOME_PARAMETERS = 'parameters: parameter (", " parameter){0,5}'
_ANY_PARAMETERS = 'parameters: (parameter (", " parameter){0,5})?'
# The header ends in a forced `#`, since mistralrs can miss a stop text that is also a single token.
_HEADER_END = '."""#'
AFTER_CODE = ("\nprint(", "\n```", "\n#", "\nif __name__", "\ndef main(")
_BODY_TOKENS = 320
_SAMPLES = 3
_HELPERS = 2


class Unwritable(Exception):
    """The model produced no usable code. The text says why."""


@dataclass(frozen=True)
class Written:
    name: str
    code: str
    arguments: dict[str, Json]

    def renamed(self, name: str) -> "Written":
        return replace(self, name=name, code=re.sub(rf"(?<![\w.]){self.name}\(", f"{name}(", self.code))


class Writer:
    """`problem` is what went wrong with an earlier attempt at the same task."""

    def __init__(self, asker: Asker, task: str, problem: str = "", temperature: float = 0.0) -> None:
        self._asker = asker
        self._task = task
        self._problem = problem
        self._temperature = temperature
        self._plan = ""

    def _prompt(self, code: str, **options: Json) -> Prompt:
        request = prompts.WRITE_REQUEST.format(task=self._task)
        if self._problem:
            request += prompts.WRITE_AGAIN.format(problem=self._problem)
        turns: list[Turn] = [("system", prompts.WRITE_SYSTEM), ("user", request)]
        return Prompt(turns, self._plan + prompts.CODE_OPENING + code, **options)

    async def sketch(self) -> Sketch | None:
        if self._problem:  # Saying the method first leads away from the code that has just failed.
            prompt = self._prompt("", stop=["\n", ". "], max_tokens=40, temperature=self._temperature)
            plan = await self._asker.ask(replace(prompt, opening=prompts.PLAN_OPENING))
            self._plan = f"{prompts.PLAN_OPENING} {plan.text.rstrip('.: ')}.\n\n"
        has_values = values.quoted(self._task) or values.numbers(self._task)
        grammar = _HEADER + (_SOME_PARAMETERS if has_values else _ANY_PARAMETERS)
        prompt = self._prompt("", grammar=grammar, stop=[_HEADER_END], temperature=self._temperature)
        header = (await self._asker.ask(replace(prompt, max_tokens=140))).text
        return source.read_sketch(re.sub(r'\."{0,3}#?$', "", header) + _HEADER_END)

    async def write(self, sketch: Sketch | None) -> Written:
        """Sample until a function passes the checks that need no running. Raises `Unwritable`."""
        for sample in range(_SAMPLES):
            if sample:
                self._asker.emit(Retrying(self._problem))
                sketch = await self.sketch()
            try:
                if sketch is None:
                    raise Unwritable("The function's header was not valid Python.")
                return await self._finish(sketch, picky=sample < _SAMPLES - 1)
            except Unwritable as error:
                self._problem, self._temperature = str(error), 0.4 + 0.2 * sample
        raise Unwritable(self._problem)

    async def _finish(self, sketch: Sketch, *, picky: bool = True) -> Written:
        self._asker.emit(Draft(sketch.header))
        code = await self._continue(sketch.header, "\n    ")
        for _ in range(_HELPERS):
            missing = source.undefined_names(source.with_imports(code))
            if not missing or f"{missing[0]}(" not in code:
                break
            self._asker.emit(Draft(f"\n\ndef {missing[0]}"))
            code = await self._continue(f"{code}\ndef {missing[0]}", "")
        sketch = source.entry_point(code, sketch)
        if flaw := source.flaw(source.with_imports(code), sketch.name):
            raise Unwritable(flaw)
        arguments = await self.arguments(sketch, code)
        if picky and (lost := values.left_out(self._task, f"{arguments} {source.logic(code)}")):
            raise Unwritable(prompts.VALUE_LEFT_OUT.format(value=lost))
        final = replace(
            sketch,
            parameters={name: _widened(kind, arguments[name]) for name, kind in sketch.parameters.items()},
            summary=sketch.summary + matching.ASKED_AS + matching.blanked(self._task, arguments),
        )
        code = source.without_unused_imports(source.with_header(code, final))
        return Written(sketch.name, source.with_imports(code), arguments)

    async def _continue(self, code: str, gap: str) -> str:
        """`gap` is the whitespace that the engine strips from the start of what follows."""
        self._asker.emit(Draft(gap))
        # The cache is missed by a prompt that adds no token to it. The last space belongs to the next word.
        opening = code + gap.removesuffix(" ")
        rest = await self._asker.ask(
            self._prompt(opening, stop=AFTER_CODE, max_tokens=_BODY_TOKENS, temperature=self._temperature),
            lambda piece: self._asker.emit(Draft(piece)),
        )
        if not rest.whole:
            raise Unwritable("The function was too long.")
        try:
            return source.without_demo(code + gap + rest.text)
        except (SyntaxError, ValueError) as error:
            raise Unwritable(f"The code was not valid Python: {error}") from error

    async def arguments(self, sketch: Sketch, code: str) -> dict[str, Json]:
        """The task's values, as a call that follows `code`. Raises `Unwritable`."""
        if not sketch.parameters:
            return {}
        grammar = values.call_grammar(sketch.name, list(sketch.parameters.values()), self._task)
        limit = 80 + len(self._task)
        call = await self._asker.ask(self._prompt(f"{code}\nprint(", grammar=grammar, max_tokens=limit))
        try:
            given = ast.literal_eval(f"[{call.text.removeprefix(sketch.name + '(').removesuffix('))')}]")
            return dict(zip(sketch.parameters, values.grounded(given, self._task), strict=True))
        except (SyntaxError, ValueError) as error:
            raise Unwritable("The arguments were too long.") from error


def _widened(annotation: str, value: Json) -> str:
    """The model often writes `int` for a parameter that the task then fills with a fraction."""
    items = value if isinstance(value, list) else [value]
    return annotation.replace("int", "float") if any(isinstance(i, float) for i in items) else annotation
