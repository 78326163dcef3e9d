"""Makes a tool of the model's function `solve`: it reads the task's values, words the result and carries the tests."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from selfmod.models.embedded.task_templates import type_of

MAX_TEST_CHARS = 600
MAX_TESTS = 8

_TYPES = {"integer": "int", "number": "float", "string": "str"}
_NUMBERS = re.compile(r"[\[(]?-?\d{1,50}(?:,? -?\d{1,50}|,-?\d{1,50})+[\])]?")
_TRUTH = {"yes": True, "no": False, "true": True, "false": False}


@dataclass(frozen=True)
class Example:
    values: dict[str, str]
    answer: str


class Solver:
    """With `as_lists`, the model is shown sequences of words as lists, and not as text."""

    def __init__(self, examples: Sequence[Example], as_lists: bool) -> None:
        self._examples, self._answers = examples, [example.answer for example in examples]
        self.names = list(examples[0].values)
        columns = {name: [example.values[name] for example in examples] for name in self.names}
        self._types = {name: _TYPES[type_of(values)] for name, values in columns.items()}
        self._given = dict(self._types)
        for name, values in columns.items():
            if all(map(_NUMBERS.fullmatch, values)):
                self._given[name] = "list[int]"
            elif as_lists and all(" " in value for value in values):
                self._given[name] = "list[str]"
        self._joiner = next((each for each in (", ", ",", " ") if any(each in a for a in self._answers)), "")
        self._lists = as_lists and bool(self._joiner) and not self._answers[0].startswith("[")

    @property
    def parameters(self) -> str:
        return ", ".join(f"{name}: {kind}" for name, kind in self._given.items())

    def shown(self) -> list[str]:
        """Calls of `solve`, shortest first."""

        def given(name: str, text: str) -> str:
            if self._given[name] == "list[int]":
                return str([int(number) for number in re.findall(r"-?\d+", text)])
            return repr(text.split()) if self._given[name] == "list[str]" else self._literal(name, text)

        def returned(answer: str) -> str:
            if type_of(self._answers) != "string":
                return answer
            return repr(answer.split(self._joiner) if self._lists else answer)

        calls = (
            f"solve({', '.join(given(*item) for item in each.values.items())}) returns {returned(each.answer)}"
            for each in self._examples
        )
        return sorted(calls, key=len)

    def module(self, name: str, description: str, code: str) -> str:
        readings = {"list[int]": '[int(n) for n in re.findall(r"-?\\d+", {})]', "list[str]": "{}.split()"}
        arguments = ", ".join(readings.get(kind, "{}").format(key) for key, kind in self._given.items())
        parameters = ", ".join(f"{key}: {kind}" for key, kind in self._types.items())
        docstring = (
            "\n".join([description, "", *self._tests(name)]).replace("\\", "\\\\").replace('"""', r"\"\"\"")
        )
        body = f'"""{docstring}\n"""\nresult = solve({arguments})\nreturn {self._worded()}'
        imports = "import re\n" * ("list[int]" in self._given.values())
        return (
            f"{imports}{code}\n\ndef {name}({parameters}) -> str:\n"
            + re.sub(r"(?m)^(?=.)", "    ", body)
            + "\n"
        )

    def _literal(self, name: str, text: str) -> str:
        return repr(text) if self._types[name] == "str" else text

    def _tests(self, name: str) -> list[str]:
        """The first of each answer comes early, so that no constant passes."""
        firsts = {example.answer: example for example in reversed(self._examples)}
        tests: list[str] = []
        for example in sorted(self._examples, key=lambda each: firsts[each.answer] is not each):
            arguments = ", ".join(self._literal(*item) for item in example.values.items())
            test = f">>> {name}({arguments})\n{example.answer!r}"
            if len(tests) < 2 or len(test) + sum(map(len, tests)) <= MAX_TEST_CHARS:
                tests.append(test)
        return tests[:MAX_TESTS]

    def _worded(self) -> str:
        """An expression that puts `result` in the form that the answers have."""
        answers, kind = self._answers, type_of(self._answers)
        if all(answer.lower() in _TRUTH for answer in answers):
            return f"{ {_TRUTH[answer.lower()]: answer for answer in answers}!r}.get(result, str(result))"
        if kind == "integer":
            return 'str(result).removesuffix(".0")'
        if kind == "number":
            places = {len(answer.partition(".")[2]) for answer in answers}
            return (
                f'f"{{float(result):.{max(places)}f}}"'
                if len(places) == 1
                else f"str(round(result, {max(places)}))"
            )
        if answers[0].startswith("["):
            return "str(result)"
        return f"{self._joiner!r}.join(map(str, result)) if isinstance(result, list | tuple) else str(result)"
