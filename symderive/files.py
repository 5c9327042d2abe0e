"""Writing a file so that a failure leaves any older one whole."""

import errno
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from symderive.errors import SymderiveError


def write_atomically(path: str | os.PathLike[str], content: str | bytes | Iterable[bytes]) -> None:
    """Write `content` (text as UTF-8) beside `path`, then move it into place."""
    data = [content.encode()] if isinstance(content, str) else [content] if isinstance(content, bytes) else content
    try:
        if Path(path).exists() and not Path(path).is_file():  # a device or a pipe cannot be replaced
            with Path(path).open("wb") as stream:
                stream.writelines(data)
        else:
            _replace(Path(path).resolve(), data)
    except OSError as error:
        raise SymderiveError(f"cannot write {path}: {error.strerror}") from error


def _replace(path: Path, data: Iterable[bytes]) -> None:
    if path.exists() and not os.access(path, os.W_OK):  # a rename would not ask
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    # Each writer has a draft of its own. Those of `tempfile` are private to the user, whatever the umask.
    draft = path.with_name(f".symderive-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, draft)
            stream.writelines(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
