"""Reading and writing whole files, with errors that name the file and the fix."""

import errno
import mmap
import os
import pkgutil
import shutil
import stat
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Dict, Iterator, NamedTuple, Optional

from swlink.system.errors import SwlinkError
from swlink.system.signals import cleaning_up, signals_held

_CHUNK = 1 << 16
_FIXES = {
    errno.ENOSPC: "free some space",
    errno.EDQUOT: "free some of your quota",
    errno.EFBIG: "raise the file size limit (ulimit -f)",
    errno.EACCES: "check the permissions",
}


class Piece(NamedTuple):
    """Some bytes of a file."""

    offset: int
    data: bytes


@contextmanager
def explained(path: str, action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fix = _FIXES.get(error.errno or 0, "check the path")
        raise SwlinkError(
            f"{path or repr(path)}: cannot {action}: {error.strerror}; {fix}"
        ) from None


@contextmanager
def _opened(path: str) -> Iterator[IO[bytes]]:
    with explained(path, "read"):
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise SwlinkError(f"{path}: not a regular file; pass a file")
        with open(path, "rb") as file:
            yield file


def read_file(path: str, limit: Optional[int] = None) -> bytes:
    with _opened(path) as file:
        if limit is not None and os.fstat(file.fileno()).st_size > limit:
            raise SwlinkError(f"{path}: larger than the limit of {limit} bytes; check the path")
        return file.read()


def read_stream(path: str, limit: int) -> bytes:
    """A file that may be a pipe. `-` is standard input."""
    with explained(path, "read"), open(
        0 if path == "-" else path, "rb", closefd=path != "-"
    ) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise SwlinkError(f"{path}: larger than the limit of {limit} bytes; check the path")
    return data


def shipped(name: str) -> bytes:
    """A data file of the package, which may be inside the zipapp."""
    return pkgutil.get_data("swlink", name) or b""


def map_file(path: str) -> memoryview:
    """For a file of which little is read. Not for temporaries: NFS cannot delete a mapped file."""
    with _opened(path) as file:
        if not os.fstat(file.fileno()).st_size:
            return memoryview(b"")
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


@contextmanager
def scratch_folder(beside: Optional[str] = None, keep: bool = False) -> Iterator[str]:
    """A private folder. Beside an output, a rename from it stays on one file system."""
    parent = None if beside is None or is_special(beside) else os.path.dirname(beside)
    with ExitStack() as cleanups:
        with explained(beside or "TMPDIR", "write"), signals_held():
            folder = tempfile.mkdtemp(prefix=".swlink-", dir=os.curdir if parent == "" else parent)
            if parent is not None:
                # Spelled as the user spelled it, so that cutting it out gives the user's path.
                folder = os.path.join(parent, os.path.basename(folder))
            if not keep:
                cleanups.enter_context(
                    cleaning_up(lambda: shutil.rmtree(folder, ignore_errors=True))
                )
        yield folder


class WorkFolder:
    def __init__(self, path: str) -> None:
        self.path, self.is_kept = path, False

    def remove(self) -> None:
        if not self.is_kept:
            shutil.rmtree(self.path, ignore_errors=True)


@contextmanager
def work_folder(prefix: str) -> Iterator[WorkFolder]:
    """In the current folder, since compute nodes do not see a login node's temporary one."""
    with ExitStack() as cleanups:
        with explained("the current folder", "write"), signals_held():
            folder = WorkFolder(os.path.basename(tempfile.mkdtemp(prefix=prefix, dir=os.curdir)))
            cleanups.enter_context(cleaning_up(folder.remove))
        yield folder


def is_special(path: str) -> bool:
    """Such as /dev/null, which a rename would destroy."""
    return os.path.exists(path) and not os.path.isfile(path)


def move_into_place(finished: str, path: str) -> None:
    with explained(path, "write"):
        if is_special(path):
            with open(finished, "rb") as source, open(path, "wb") as device:
                shutil.copyfileobj(source, device)
        else:
            os.replace(finished, path)


def write_file(path: str, data: memoryview, like: Optional[str] = None) -> None:
    """All or nothing, through a symlink, and safe while the old file runs.

    `like` is the file whose owner, mode and attributes the new one gets.
    """
    target = os.path.realpath(path) if os.path.islink(path) and not is_special(path) else path
    with scratch_folder(beside=target) as folder:
        finished = os.path.join(folder, "output")
        with explained(path, "write"):
            with open(finished, "wb") as file:
                file.write(data)
            if like is not None:
                _copy_identity(like, finished)
        move_into_place(finished, target)


def write_changes(path: str, old: memoryview, new: memoryview) -> None:
    """Into a file that holds `old`. Little of a large program changes, and disks may be remote."""
    with open(path, "r+b") as file:
        for start in range(0, len(new), _CHUNK):
            chunk = bytes(new[start : start + _CHUNK])
            if chunk != bytes(old[start : start + _CHUNK]):
                file.seek(start)
                file.write(chunk)


def _copy_identity(source: str, copy: str) -> None:
    wanted = os.stat(source)
    # Apart, since a user may change a file's group but not its owner.
    for owner, group in ((-1, wanted.st_gid), (wanted.st_uid, -1)):
        with suppress(OSError):
            os.chown(copy, owner, group)
    # After chown, which clears the set-id bits and a file's capabilities.
    attributes = _attributes(source)
    for name, value in attributes.items():
        with suppress(OSError):
            os.setxattr(copy, name, value)
    got = os.stat(copy)
    is_whole = (got.st_uid, got.st_gid) == (wanted.st_uid, wanted.st_gid) and (
        attributes.items() <= _attributes(copy).items()
    )
    unsafe_bits = 0 if is_whole else stat.S_ISUID | stat.S_ISGID
    os.chmod(copy, stat.S_IMODE(wanted.st_mode) & ~unsafe_bits)


def _attributes(path: str) -> Dict[str, bytes]:
    try:
        return {name: os.getxattr(path, name) for name in os.listxattr(path)}
    except OSError:  # the file system has none
        return {}
