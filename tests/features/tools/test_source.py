import pytest

from selfmod import Refusal
from selfmod.core.arguments import Signature, parse_arguments
from selfmod.features.tools.schema import tidy
from selfmod.features.tools.source import implied_name, read_tool

INT, STR = {"type": "integer"}, {"type": "string"}

pytestmark = pytest.mark.sqlite  # These use no store.


@pytest.mark.parametrize(
    ("annotation", "schema"),
    [
        ("int", INT),
        ("'list[str]'", {"type": "array", "items": STR}),
        ("typing.List", {"type": "array", "items": {}}),
        ("Optional[int]", {"anyOf": [INT, {"type": "null"}]}),
        ("int | str | int", {"anyOf": [INT, STR]}),
        ("tuple[int, str]", {"type": "array", "items": {"anyOf": [INT, STR]}, "minItems": 2, "maxItems": 2}),
        ("tuple[int, ...]", {"type": "array", "items": INT}),
        ("dict[str, int]", {"type": "object", "additionalProperties": INT}),
        ("Literal['a', 'b']", {"enum": ["a", "b"]}),
        ("Annotated[int, 'In years']", INT | {"description": "In years"}),
        ("datetime.date", STR | {"format": "date"}),
        ("Widget | int", {}),
    ],
)
def test_the_schema_comes_from_the_signature(annotation, schema):
    parameters = read_tool("f", f"def f(x: {annotation}, *, y=1): pass").spec.parameters
    assert parameters["properties"] == {"x": schema, "y": {"default": 1}}
    assert parameters["required"] == ["x"]


@pytest.mark.parametrize(
    ("functions", "entry"), [("a f run", "f"), ("a run", "run"), ("_helper only", "only")]
)
def test_the_entry_point(functions, entry):
    assert read_tool("f", "".join(f"def {name}(): pass\n" for name in functions.split())).entry == entry


def test_the_implied_name_is_the_function_that_no_other_uses():
    assert implied_name("def main(n): return n and main(part(n))\ndef part(n): return 0") == "main"
    with pytest.raises(Refusal, match="tool_name"):
        implied_name("def a(): pass\ndef b(): pass")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(:", r"tools/f.py line 1: SyntaxError"),
        ("x = 1", "no public function"),
        ("def a(): pass\ndef b(): pass", "none is named f"),
        ("def f(*items): pass", r"Replace \*items"),
        ("def f(größe): pass", "rename the parameter"),
        ("def f():\n    '''\n    >>>f()\n    '''", "doctest is malformed"),
        ("def f(): pass\n__tool__ = make()", "must be a literal"),
        ("def f(): return " + "-" * 50_000 + "1", "cannot be parsed"),
        ("#" * 100_001, "longer than 100,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_is_no_tool_is_refused(source, message):
    with pytest.raises(Refusal, match=message):
        read_tool("f", source)


def test_bare_properties_become_a_schema():
    given = {"n": "int", "tags": {"type": "array", "required": True}}
    properties = {"n": INT, "tags": {"type": "array", "items": {}}}
    assert tidy(given) == {"type": "object", "properties": properties, "required": ["tags"]}


@pytest.mark.parametrize(
    "given", [{"a": {"$ref": "#"}}, {"type": "object", "anyOf": [{}]}, {"a": 5}, {"a b": STR}]
)
def test_a_schema_that_a_provider_would_reject_is_refused(given):
    with pytest.raises(Refusal):
        tidy(given)


def test_plain_slips_in_arguments_are_mended_and_others_refused():
    signature = Signature(read_tool("f", "def f(n: int, s: str, xs: list[int] = ()): pass").spec)
    assert signature.check({"n": "5", "s": "5", "xs": None}) == {"n": 5, "s": "5"}
    with pytest.raises(Refusal, match=r'n: "five" is not of type "integer".*It takes: n, s, xs'):
        signature.check({"n": "five", "s": ""})


@pytest.mark.parametrize(
    "text", ['{"a": 1', "[1]", '{"a": NaN}', '{"a": "\\ud800"}', "[" * 100_000], ids=range(5)
)
def test_malformed_arguments_are_refused(text):
    with pytest.raises(Refusal, match="arguments"):
        parse_arguments(text)
