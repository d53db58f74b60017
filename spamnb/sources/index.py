"""An index file: `label path` a line, with paths relative to the index."""

import os
from collections.abc import Iterator

from spamnb.config import label_named
from spamnb.errors import ConfigError, InputError
from spamnb.limits import MAX_MESSAGE_BYTES
from spamnb.sources import Item, files, texts


def read(path: str, *, as_text: bool, encoding: str = "utf-8") -> Iterator[Item]:
    """Yield each message, or text, that the index names, with its label."""
    try:
        listing = texts.read_text(path, "utf-8", MAX_MESSAGE_BYTES)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    for number, line in enumerate(listing.splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            label, name = line.strip().split(None, 1)
            label = label_named(label)
        except (ValueError, ConfigError) as error:
            raise InputError(f"{path}, line {number}: write a label, a space and a path") from error
        file = files.File(os.path.join(os.path.dirname(path), name), is_one_message=True)
        items = texts.whole(file, encoding) if as_text else files.messages(file)
        for item in items:
            yield item._replace(label=label)
