"""A bomb in bzip2 or Dovecot's lz4 is refused before it has been unpacked."""

import pytest
from samples import each_method

from spamnb.errors import InputError
from spamnb.text import transport


@each_method
def test_a_bomb_is_refused(monkeypatch, compress):
    monkeypatch.setattr(transport, "MAX_MESSAGE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="1 MiB"):
        transport.decompress(compress(bytes(4 << 20))[:-1])  # the cut must never be reached
