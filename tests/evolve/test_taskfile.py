import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfmod import ConfigError
from selfmod.evolve import Task, read_tasks
from selfmod.evolve.tasks import distinct

WANTED = [("Add 2, 3", "5", "numeric"), ("Café?", "no", "exact"), ("Code", "007", "exact")]
SAVED = {
    "a.csv": 'task,answer\n"Add 2, 3",5\nCafé?,no\nCode,007\n',
    "bom.CSV": '\ufeffTask,ANSWER\r\n"Add 2, 3",5\r\n\r\n,\r\nCafé?, no \r\nCode,007',
    "semicolons.csv": "sep=;\nMy tasks\n\nQuestion ; Expected answer;Math;\nAdd 2, 3;5;x;\nCafé?;no\nCode;007;;\n",
    "a.tsv": "input\ttarget\rAdd 2, 3\t5\rCafé?\tno\rCode\t007\r",
    "a.jsonl": '\ufeff{"Task":"Add 2, 3","answer":5}\n\n{"task":"Café?","answer":"no"}\r\n'
    '{"task":"Code","answer":"007"}',
    "a.json": '{"examples": [{"input": "Add 2, 3", "target": 5},\n{"input": "Café?", "target": "no"},\n'
    '{"input": "Code", "target": "007"}]}',
    "a.yml": "tasks:\n- {task: 'Add 2, 3', answer: 5}\n- task: Café?\n  Answer: no\n\n- task: Code\n  answer: 007\n",
}


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_tasks(tmp_path / name)


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_same_tasks(tmp_path, name):
    assert [(t.task, t.answer, t.kind) for t in read(tmp_path, name, SAVED[name])] == WANTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "task,answer\na,1\n\nb,\n", "row 4: the answer is empty"),
        ("a.csv", "task,answer\nAdd 2, 3,5\n", "row 2 has more cells"),
        ("a.csv", 'task,answer\na,1\n"b,2\nc,3\n', "row 3: a quote is left open"),
        ("a.csv", "task;answer\na;3,5\n", "row 2: the comma in the answer 3,5"),
        ("a.csv", 'task,answer\na,"1,234"\n', "row 2: the comma in the answer 1,234"),
        ("a.csv", "task,answer\na,1.23E+14\n", "row 2: a spreadsheet seems to have rounded"),
        ("a.csv", "a,1\nb,2\n", "no row names the columns"),
        ("a.csv", "task,question,answer\na,b,c\n", "two columns give the task"),
        ("a.csv", "task,answer,mach\na,b,pattern\n", "Did you mean match"),
        ("a.csv", "task,answer,match\na,b,fuzzy\n", "row 2: the match is 'fuzzy'"),
        ("a.csv", "task,answer,match\na,(,Regex\n", "row 2: the answer is not a valid pattern"),
        ("a.csv", "task,answer,match\na,b,numeric\n", "row 2: the answer 'b' is not a plain number"),
        ("a.csv", "task,answer\na,1\nCafé,1\n".encode("cp1252"), "line 3 is not UTF-8"),
        ("a.csv", "task,answer\na,1\n".encode("utf-16-le"), "not UTF-8"),
        ("a.csv", "task,answer\n" + "a,1\n" * 20_001, "more than 20,000"),
        ("a.jsonl", '{"task":"a","answer":1}\n{"task":"b",\n', "line 2 is not valid JSON"),
        ("a.jsonl", '{"task":"a","answer":1}\n{"task":"b"}\n', "line 2: it has no answer"),
        ("a.jsonl", "\n", "holds no tasks"),
        ("a.json", "[" * 100_000, "nests too deeply"),
        ("a.yaml", "- task: a\n  answer: b: c\n", "line 2 is not valid YAML"),
        ("a.yaml", "- &a {task: a, answer: b}\n- *a\n", "alias"),
        ("a.yaml", "- task: a\n  answer: [1, 2]\n", "task 1: YAML reads the answer as a list"),
        ("a.xlsx", "", "ends in one of"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_fault_is_named_with_its_place(tmp_path, name, content, message):
    with pytest.raises(ConfigError, match=message):
        read(tmp_path, name, content)


def test_a_repeated_task_counts_once_and_may_not_contradict_itself():
    first = Task("a", "1", name="row 2")
    assert distinct([first, Task("a", "1", name="row 3")]) == [first]
    with pytest.raises(ConfigError, match="row 2 and row 9"):
        distinct([first, Task("a", "2", name="row 9")])


PIECES = st.sampled_from(
    [*'{}[]":,;\n -*&!|#\\\t', "task", "answer", "match", "tolerance", "replies", "1e999", "null"]
)


@settings(max_examples=200)
@given(st.sampled_from(list(SAVED)), st.integers(0, 120), st.lists(PIECES, max_size=6))
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, name, place, pieces):
    damaged = SAVED[name][:place] + "".join(pieces) + SAVED[name][place:]
    try:
        assert all(task.task and task.answer for task in read(tmp_path_factory.getbasetemp(), name, damaged))
    except ConfigError as error:
        assert name in str(error)
