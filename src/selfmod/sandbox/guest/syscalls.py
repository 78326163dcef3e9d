"""The system calls that a confined worker may make on Linux. Any other fails with EPERM."""

import errno
import fcntl
import mmap
import os
import signal
import socket
import struct
import termios
from typing import Any

from .protocol import OUTSIDE_SIGNALS

_ALWAYS = """
    read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close dup dup2 dup3
    pipe pipe2 eventfd2 recvfrom shutdown getsockname getpeername getsockopt
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
    brk munmap mremap mprotect madvise msync membarrier
    futex set_robust_list set_tid_address rseq sched_yield sched_getaffinity getcpu exit exit_group
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack
    restart_syscall pause alarm setitimer getitimer
    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times getrusage getrlimit
    getpid getppid gettid getuid geteuid getgid getegid getrandom uname sysinfo getcwd umask
    stat lstat fstat newfstatat statx
"""
# Landlock decides which files these reach. It has no say over modes, owners, times or attributes, so the
# calls that change those are missing. So are those that make links, which the owner's programs might follow.
_FILES = """
    getdents getdents64 readlink readlinkat access faccessat faccessat2 chdir fchdir fadvise64 flock
    mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 ftruncate fsync fdatasync
    sendfile copy_file_range
"""
_FCNTLS = "F_DUPFD F_DUPFD_CLOEXEC F_GETFD F_SETFD F_GETFL F_SETFL F_GETLK F_SETLK F_SETLKW"
_IOCTLS = "FIONBIO FIONREAD FIOCLEX FIONCLEX TCGETS"

_CLONE_THREAD = 0x00010000
_CLONE_NAMESPACES = 0x7E020000
_OWN_PID = 0x7EADBEEF  # stands for a worker's pid until it has one


def compile_filter(seccomp: Any, files: bool, truncate: bool) -> bytes:
    """Return the BPF program. `truncate` says whether this kernel's Landlock covers truncation."""
    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    rules.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.KILL_PROCESS)

    def allow(name: str, *conditions: Any) -> None:
        # A negative number is a call that this architecture or this libseccomp lacks.
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:
            rules.add_rule(seccomp.ALLOW, name, *conditions)

    def equal(argument: int, value: int) -> Any:
        return seccomp.Arg(argument, seccomp.EQ, value)

    def masked(argument: int, mask: int, value: int) -> Any:
        return seccomp.Arg(argument, seccomp.MASKED_EQ, mask, value)

    for name in _ALWAYS.split():
        allow(name)
    for name in _FCNTLS.split():
        allow("fcntl", equal(1, getattr(fcntl, name)))
    for name in _IOCTLS.split():
        allow("ioctl", equal(1, getattr(termios, name)))

    # Threads, but no processes. A filter cannot see clone3's flags, and ENOSYS sends libc back to clone.
    allow("clone", masked(0, _CLONE_THREAD | _CLONE_NAMESPACES, _CLONE_THREAD))
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
    for number in range(signal.SIGRTMIN + 1):
        if number not in OUTSIDE_SIGNALS:
            allow("kill", equal(0, _OWN_PID), equal(1, number))
            allow("tgkill", equal(0, _OWN_PID), equal(2, number))
    allow("prlimit64", equal(0, 0), equal(2, 0))

    # The pages of a shared anonymous mapping outlive a partial unmap, and so escape the memory limit.
    allow("mmap", masked(3, mmap.MAP_SHARED, 0))
    allow("mmap", masked(3, mmap.MAP_ANONYMOUS, 0))

    # asyncio wakes itself through a socket pair. A datagram pair could be aimed at another address.
    allow("socketpair", equal(0, socket.AF_UNIX), masked(1, 0xF, socket.SOCK_STREAM))
    allow("sendto", equal(4, 0))

    if files:
        for name in _FILES.split():
            allow(name)
        if truncate:
            allow("truncate")
        # Older Landlock lets O_TRUNC empty a file that is opened without the right to write.
        for name, flags in (("open", 1), ("openat", 2)):
            allow(name, masked(flags, os.O_ACCMODE | os.O_TRUNC, os.O_RDONLY))
            allow(name, masked(flags, os.O_ACCMODE, os.O_WRONLY))
            allow(name, masked(flags, os.O_ACCMODE, os.O_RDWR))

    with os.fdopen(os.memfd_create("filter"), "w+b") as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def for_process(program: bytes, pid: int) -> bytes:
    return program.replace(struct.pack("I", _OWN_PID), struct.pack("I", pid))
