import subprocess

from selfmod.core.tree import diff


def test_git_applies_a_diff(tmp_path):
    before = {"kept.py": "a\x0cb\nc\u2028d\nend", "gone.py": "x\n"}
    after = {"kept.py": "a\x0cb\nchanged\nend\n", "gone.py": None, "tools/new.py": "no newline"}
    for path, text in before.items():
        (tmp_path / path).write_text(text)
    subprocess.run(["git", "apply"], input=diff(before, after), text=True, cwd=tmp_path, check=True)
    found = {str(file.relative_to(tmp_path)): file.read_text() for file in tmp_path.rglob("*.py")}
    assert found == {path: text for path, text in after.items() if text is not None}
