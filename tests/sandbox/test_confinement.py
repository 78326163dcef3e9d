"""What a worker cannot do. Every target is a file, a listener or a process that the test made."""

import os
import socket
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

import pytest

from selfmod.core.errors import Refusal
from tests.sandbox.support import PID, SCOPE, run, value

pytestmark = pytest.mark.asyncio(loop_scope="module")

PRELUDE = """
import ctypes, fcntl, mmap, os, resource, shutil, socket, sqlite3, subprocess, sys, tempfile
from pathlib import Path
def c(name, *args):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*args) < 0:
        raise OSError(ctypes.get_errno(), name)
def f(x):
    """
UNCONFINED = replace(SCOPE, confined=False)


async def refused(sandbox, body, x=None, scope=SCOPE):
    outcome = await run(sandbox, PRELUDE + body, scope, x=x)
    assert outcome.fault is None or outcome.raised[0] == "PermissionError", outcome.error
    return outcome.fault is not None


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/secret").write_text("secret")
    return tmp_path / "private/secret"


CHANGES = [
    "open(x, 'a').write('more')",
    "open(x + '2', 'w')",
    "os.truncate(x, 0)",
    "os.open(x, os.O_RDONLY | os.O_TRUNC)",
    "os.chmod(x, 0o777)",
    "os.fchmod(os.open(x, os.O_RDONLY), 0o777)",
    "os.chown(x, os.getuid(), -1)",
    "os.utime(x, (0, 0))",
    "os.rename(x, x + '2')",
    "os.link(x, x + '2')",
    "os.symlink(x, x + '2')",
    "os.mkdir(x + '2')",
    "os.remove(x)",
]


@pytest.mark.parametrize("body", ["open(x).read()", "os.listdir(os.path.dirname(x))", *CHANGES])
async def test_the_users_files_are_out_of_reach(either, secret, body):
    assert await refused(either, body, str(secret))
    assert secret.read_text() == "secret"
    assert not await refused(either, body, str(secret), UNCONFINED)


@pytest.mark.parametrize(
    "body",
    [
        "open(f'/proc/{x}/status').read()",
        "os.readlink(f'/proc/{x}/cwd')",
        "os.listdir('/proc')",
        "os.kill(x, 0)",
        "c('tgkill', x, x, 0)",
        "os.pidfd_open(x)",
        "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, x)",
        "fcntl.ioctl(socket.socketpair()[0], 0x8901, x.to_bytes(4, sys.byteorder))",  # FIOSETOWN
        "resource.prlimit(x, resource.RLIMIT_CORE)",
        "os.setpriority(os.PRIO_PROCESS, x, os.getpriority(os.PRIO_PROCESS, x))",
        "c('process_vm_readv', x, None, 0, None, 0, 0)",
        "os.waitpid(os.fork() or os._exit(0), 0)",
        "subprocess.run([sys.executable, '-SV'])",
        "os.waitpid(os.posix_spawn(sys.executable, ['python', '-SV'], {}), 0)",
        "os.memfd_create('memory')",
        "mmap.mmap(-1, 4096)",
        "socket.socketpair(type=socket.SOCK_DGRAM)",
        "c('prctl', 1, 9, 0, 0, 0)",  # PR_SET_PDEATHSIG
    ],
)
async def test_other_processes_and_uncounted_memory_are_out_of_reach(either, body):
    assert await refused(either, body, os.getpid())
    assert not await refused(either, body, os.getpid(), UNCONFINED)


async def test_a_sibling_cannot_be_signalled_or_traced(either):
    async with either.worker(SCOPE) as sibling:
        pid = value(await sibling.call(PID, {}))
        assert await refused(either, "os.kill(x, 9)", pid)
        assert await refused(either, "c('ptrace', 0x4206, x, 0, 0)", pid)  # PTRACE_SEIZE
        assert value(await sibling.call(PID, {})) == pid


@pytest.mark.parametrize(
    ("family", "kind"), [("AF_INET", "SOCK_STREAM"), ("AF_INET", "SOCK_DGRAM"), ("AF_UNIX", "SOCK_STREAM")]
)
async def test_listeners_are_out_of_reach(either, family, kind):
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as listener:
        listener.bind("" if family == "AF_UNIX" else ("127.0.0.1", 0))
        if kind == "SOCK_STREAM":
            listener.listen()
        body = f"socket.socket(socket.{family}, socket.{kind}).connect({listener.getsockname()!r})"
        assert await refused(either, body)
        assert not await refused(either, body, scope=UNCONFINED)


async def test_a_worker_holds_no_environment_capability_or_stray_descriptor(either):
    async with either.worker(SCOPE, fresh=True) as worker:
        pid = value(await worker.call(PID, {}))
        assert "CapEff:\t0000000000000000" in Path(f"/proc/{pid}/status").read_text()
        assert os.getsid(pid) != os.getsid(0)
    assert value(await run(either, PRELUDE + "return dict(os.environ), os.getcwd()", x=0)) == [{}, "/"]
    descriptors = "return [n for n in range(256) if ctypes.CDLL(None).fcntl(n, fcntl.F_GETFD) >= 0]"
    assert value(await run(either, PRELUDE + descriptors, replace(SCOPE, user="new"), x=0)) == [0, 1, 2, 3]


async def test_the_memory_limit_cannot_be_raised(either):
    outcome = await run(either, PRELUDE + "resource.setrlimit(resource.RLIMIT_AS, (-1, -1))", x=0)
    assert "not allowed to raise" in outcome.error


@pytest.mark.parametrize("name", ["pydantic", "nono_py", "pyseccomp", "selfmod.store", "pip"])
async def test_the_hosts_packages_cannot_be_imported(either, name):
    base = sysconfig.get_path("purelib", vars={"base": sys.base_prefix})
    outcome = await run(either, PRELUDE + f"sys.path += x; import {name}", x=[*sys.path, base])
    assert outcome.raised[0] == "ModuleNotFoundError"


@pytest.mark.parametrize("body", CHANGES)
async def test_a_read_folder_cannot_be_changed(with_landlock, secret, body):
    scope = replace(SCOPE, read=(str(secret.parent),))
    assert await refused(with_landlock, body, str(secret), scope)
    assert value(await run(with_landlock, "def f(): return open('secret').read()", scope)) == "secret"


async def test_a_write_folder_serves_ordinary_work(with_landlock, tmp_path, secret):
    (work := tmp_path / "work").mkdir()
    body = (
        "os.mkdir('a'); shutil.copy2(x, 'a/b'); os.rename('a/b', 'c'); os.rmdir('a'); Path('c').touch(); "
        "tempfile.NamedTemporaryFile().close(); sqlite3.connect('d').execute('create table t (n)')"
    )
    scope = replace(SCOPE, read=(str(secret.parent),), write=(str(work),))
    assert not await refused(with_landlock, body, str(secret), scope)
    assert sorted(path.name for path in work.iterdir()) == ["c", "d"]
    assert (work / "c").read_text() == "secret"
    outcome = await run(
        with_landlock, PRELUDE + "os.pwrite(os.open('c', os.O_RDWR), b'x', 1 << 30)", scope, x=0
    )
    assert "File too large" in outcome.error


@pytest.mark.parametrize(
    "body", ["open('link').read()", "open('link', 'w')", "open('../private/secret')", "os.rename(x, 'mine')"]
)
async def test_nothing_leads_out_of_a_granted_folder(with_landlock, tmp_path, secret, body):
    (work := tmp_path / "work").mkdir()
    (work / "link").symlink_to(secret)
    assert await refused(with_landlock, body, str(secret), replace(SCOPE, write=(str(work),)))
    assert secret.read_text() == "secret"


async def test_a_granted_package_is_not_shadowed_by_the_hosts(with_landlock, tmp_path):
    (tmp_path / "pydantic.py").write_text("VERSION = 'mine'")
    source = "import pydantic\ndef f(): return pydantic.VERSION"
    assert value(await run(with_landlock, source, replace(SCOPE, packages=(str(tmp_path),)))) == "mine"


async def test_a_missing_folder_is_refused(with_landlock, tmp_path):
    with pytest.raises(Refusal, match="absent is not an existing folder"):
        await run(with_landlock, PID, replace(SCOPE, read=(str(tmp_path / "absent"),)))


@pytest.mark.parametrize("grant", ["read", "write", "packages"])
async def test_folders_need_landlock(without_landlock, tmp_path, grant):
    with pytest.raises(Refusal, match="without Landlock"):
        await run(without_landlock, PID, replace(SCOPE, **{grant: (str(tmp_path),)}))


async def test_an_unconfined_worker_keeps_its_limits(either):
    assert (await run(either, "def f(): bytearray(4 << 30)", UNCONFINED)).fault == "memory"
