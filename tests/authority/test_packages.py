import asyncio
import tarfile
from pathlib import Path

import pytest

from selfmod.authority import packages as module
from selfmod.authority.packages import Packages
from selfmod.core.errors import Refusal
from selfmod.core.package_names import normalize_requirement, package_covers, provides
from tests.support.site import Site
from tests.support.wheels import offline, wheel


@pytest.fixture
def index(tmp_path, monkeypatch):
    offline(monkeypatch, tmp_path / "index")
    for version in "123":
        wheel(tmp_path / "index", "tiny", version, {"tiny": f"VERSION = {version}"})
    return tmp_path / "index"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "packages"


def kept(root):
    return [str(path) for path in root.iterdir() if path.suffix != ".lock"]


def test_requirements_are_compared_by_name_and_extras():
    assert normalize_requirement(" Ruamel.YAML [B_c, a] >= 1, <2 ") == "ruamel-yaml[a,b-c]<2,>=1"
    assert package_covers("A_b[x,y]<2", "a-b[X]>=1")
    assert not package_covers("a", "a[x]")
    assert not package_covers("a", "ab")
    assert provides("beautifulsoup4>=4", "bs4.element")
    assert provides("python-dateutil", "dateutil")
    assert not provides("pandas", "numpy")


@pytest.mark.parametrize(
    "text",
    ["", "a b", "-e .", "./a", "a.whl", "a.tar.gz", "a @ https://u:hunter2@a.test/a", "a; os_name=='b'"],
)
def test_only_a_name_is_a_requirement(text):
    with pytest.raises(ValueError, match="is not a package") as caught:
        normalize_requirement(text)
    assert "hunter2" not in str(caught.value)


async def test_a_set_is_installed_once_within_both_bounds(index, root, monkeypatch):
    runs, original = [], module.run_subprocess
    monkeypatch.setattr(
        module, "run_subprocess", lambda *args, **more: runs.append(1) or original(*args, **more)
    )
    first, second = await asyncio.gather(
        Packages(root).folder(["tiny<3", "Tiny>1"]), Packages(root).folder(["tiny>1", "tiny<3"])
    )
    assert [first] == [second] == [await Packages(root).folder(["tiny<3", "tiny>1"])] == kept(root)
    assert len(runs) == 1
    assert Path(first, "tiny.py").read_text() == "VERSION = 2"
    assert list(Path(first).glob("__pycache__/tiny.*.pyc"))


async def test_installing_runs_none_of_a_packages_code(index, root, tmp_path, monkeypatch):
    touch = f"import os; os.mkdir({str(tmp_path / 'ran')!r})\n"
    wheel(
        index, "eager", "1", dict.fromkeys(["eager.pth", "sitecustomize", "compileall", "py_compile"], touch)
    )
    (tmp_path / "setup.py").write_text(touch)
    with tarfile.open(index / "source-1.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "setup.py", "source-1/setup.py")
    await Packages(root).folder(["eager"])
    with pytest.raises(Refusal, match="no usable wheels"):
        await Packages(root).folder(["source"])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("requirements", [["absent"], ["tiny<2", "tiny>2"]])
async def test_a_failure_gives_the_reason_and_leaves_nothing(index, root, requirements):
    with pytest.raises(Refusal, match=r"(?s)could not be installed.*No solution"):
        await Packages(root).folder(requirements)
    assert kept(root) == []


async def test_a_slow_install_is_stopped(index, root, monkeypatch):
    monkeypatch.setattr(module, "INSTALL_SECONDS", 0)
    with pytest.raises(Refusal, match="was stopped"):
        await Packages(root).folder(["tiny"])
    assert kept(root) == []


async def test_the_owners_index_is_used_and_its_credentials_are_not_shown(index, root, monkeypatch):
    (index / "uv.toml").write_text("no-cache = true")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with Site({"/simple/absent/": lambda _: (400, {}, "")}) as site:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://someone:hunter2@{site.host}/simple")
        with pytest.raises(Refusal, match="400") as caught:
            await Packages(root).folder(["absent"])
    assert site.requests[0].path == "/simple/absent/"
    assert "hunter2" not in str(caught.value)
    assert "someone" not in str(caught.value)
