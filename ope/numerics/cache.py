"""Machine code kept between runs, in files that can be lost or damaged without harm.

numba's own cache misses edits in other files, shares an unlocked index between signatures, and
raises when a file is damaged or cannot be written. Here an entry is one file, which is named by
a hash of all that it was compiled from, and starts with a checksum.
"""

import hashlib
import io
import os
import pickle
import secrets
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from numba.core import config, serialize, sigutils
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.environment import _rebuild_env
from numba.core.runtime import rtsys

from ope.numerics.fingerprint import fingerprint

SUFFIX = ".kernel"
FOLDER_BYTES = 64 * 2**20  # beyond this, the entries that were used longest ago are deleted
CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(NullCache):
    """What a numba dispatcher asks before it compiles a signature, and tells afterwards."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        self.function, self.options = function, options

    def load_overload(self, signature: Any, context: Any) -> Any:
        arguments = tuple(sigutils.normalize_signature(signature)[0])
        try:
            path = self._entry(arguments, context.codegen())
            self._name_apart(path.stem)
            payload = _read(path)
        except OSError:
            return None
        if payload is None:
            return None
        # Refreshing imports all that numba can compile, and takes longer than the rest of loading.
        # Of all that, machine code links only to the allocator and to the secret of `hash`, unless
        # it is a user's, whose bounds are checked: that may link to any extension.
        rtsys.initialize(context)
        if self.options.get("boundscheck") or b"_numba_hashsecret" in payload:
            context.refresh()
        found = self._numba.rebuild(context, _Unpickler(io.BytesIO(payload)).load())
        # A class that is defined inside a function is unpickled as another class.
        return found if found.signature.args == arguments else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        arguments = tuple(sigutils.normalize_signature(signature)[0])
        with suppress(OSError):
            path = self._entry(arguments, compiled.codegen)
            if self._numba.check_cachable(compiled):
                _write(path, serialize.dumps(self._numba.reduce(compiled)))
                _prune(path.parent)

    @cached_property
    def _numba(self) -> Any:
        """numba's choice of a folder, and its way to turn machine code into bytes and back."""
        try:
            return CompileResultCacheImpl(self.function)
        except RuntimeError as error:
            raise PermissionError("no cache folder is writable") from error

    def _entry(self, arguments: tuple[Any, ...], codegen: Any) -> Path:
        processor = codegen.magic_tuple()
        key = fingerprint(self.function, self.options, arguments, processor, config.BOUNDSCHECK)
        name = self.function.__name__.strip("<>")
        return Path(self._numba.locator.get_cache_path(), f"{name}-{key[:32]}{SUFFIX}")

    def _name_apart(self, name: str) -> None:
        """numba tells closures of one name apart by a count, which each process starts afresh.

        Two that were compiled in different processes could get one symbol, and so one body.
        """
        if "<locals>" in self.function.__qualname__:
            self.function.__qualname__ = f"<locals>.{name}"


class _Unpickler(pickle.Unpickler):
    """numba would import the module of each function of its own that a kernel calls, and with them
    scipy.linalg, for globals that only object mode reads.
    """

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return _environment if found is _rebuild_env else found


def _environment(module: str, *rest: Any) -> Any:
    spared = module.startswith("numba.") and module not in sys.modules
    return _rebuild_env("numba" if spared else module, *rest)


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def _read(path: Path) -> bytes | None:
    content = path.read_bytes()
    with suppress(OSError):
        os.utime(path)
    checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
    return payload if checksum == _checksum(path, payload) else None


def _write(path: Path, payload: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"draft-{secrets.token_hex(8)}{SUFFIX}")
    try:
        draft.write_bytes(_checksum(path, payload) + payload)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _prune(folder: Path) -> None:
    entries = {path: path.stat() for path in folder.glob(f"*{SUFFIX}")}
    kept = 0
    for path in sorted(entries, key=lambda path: -entries[path].st_mtime):
        kept += entries[path].st_size
        if kept > FOLDER_BYTES:
            path.unlink(missing_ok=True)
