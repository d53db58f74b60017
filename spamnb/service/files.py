"""Replacing a small file, such as the config or a secret, so that a crash leaves one whole."""

import os
import tempfile
from collections.abc import Callable

from spamnb.store.database import make_private_folder


def replace_file(
    path: str, content: bytes, mode: int = 0o600, check: Callable[[str], object] = lambda _: None
) -> None:
    """Replace a file, once `check` has passed its draft. Any failure leaves the old one whole."""
    folder = os.path.dirname(path)
    make_private_folder(folder)
    with tempfile.TemporaryDirectory(dir=folder) as private:
        draft = os.path.join(private, os.path.basename(path))
        with open(draft, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.chmod(draft, mode)
        check(draft)
        os.replace(draft, path)
    # Or a power cut could bring back a refresh token that has been spent.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
