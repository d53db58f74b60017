"""Counts as the fields of a Redis hash. No I/O.

Redis spends some 70 bytes on a field, several times what a token's row needs. So tokens share
16,384 buckets. A token's *name* is its key in ten bytes, none of them zero. The first two are its
bucket's field, and the bucket has END, the other eight, and the row.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from spamnb.errors import DamagedTables
from spamnb.store.cells import END, Cells
from spamnb.store.old_formats import cells_from_format_1
from spamnb.text.bag import Keys

FORMAT_FIELD = b"format"  # format 1 lacks it, and its fields are keys of 8 bytes
_SHIFTS = np.array([57, 50, 43, 36, 29, 22, 15, 8, 1, 0], np.uint64)
_FIELD = 2
_NAME = len(_SHIFTS)

# Returns a row for each name, or else the cells of format 1 for each key.
LOOK_UP = """
local function look_up(counts, names, keys)
  local found, field, bucket = {}, nil, nil
  if redis.call('HEXISTS', counts, 'format') == 0 then
    for at = 1, #keys, 8 do
      found[#found + 1] = redis.call('HGET', counts, string.sub(keys, at, at + 7)) or ''
    end
    return 1, table.concat(found)
  end
  for at = 1, #names, 10 do
    local wanted = string.sub(names, at, at + 1)
    if wanted ~= field then field, bucket = wanted, redis.call('HGET', counts, wanted) or '' end
    local _, last = string.find(bucket, '\\0' .. string.sub(names, at + 2, at + 9), 1, true)
    found[#found + 1] = last and string.match(bucket, '^%Z*', last + 1) or ''
  end
  found[#found + 1] = ''
  return 2, table.concat(found, '\\0')
end
"""


def names(keys: Keys) -> bytes:
    """Return the tokens' names, end to end: seven bits of the key a byte, with the top bit set."""
    return ((keys.view(np.uint64)[:, None] >> _SHIFTS).astype(np.uint8) | 0x80).tobytes()


def changes(cells: Cells) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Yield each token's field, the start of its record, and its row."""
    named = names(cells.keys)
    for at, row in zip(range(0, len(named), _NAME), cells.rows(), strict=True):
        yield named[at : at + _FIELD], END + named[at + _FIELD : at + _NAME], row


def updated(bucket: bytes, start: bytes, row: bytes) -> bytes:
    """Return a bucket with one token's row replaced or added. An empty row removes the token.

    >>> updated(b"\\0a1\\0b2", b"\\0a", b"3"), updated(b"\\0a1\\0b2", b"\\0a", b"")
    (b'\\x00a3\\x00b2', b'\\x00b2')
    """
    before, _, rest = bucket.partition(start)
    _, end, after = rest.partition(END)
    if not row:
        return before + end + after
    return b"".join([before, start, row, end, after])


def cells_in(fields: Mapping[bytes, bytes], where: str) -> Cells:
    """Return the cells in some fields of the hash, of either format. `where` is for errors."""
    if old := [cells for field, cells in fields.items() if len(field) == 8]:
        return cells_from_format_1(b"".join(old), where)
    records = [field + each for field, bucket in fields.items() for each in bucket.split(END)[1:]]
    named = np.frombuffer(b"".join(record[:_NAME] for record in records), np.uint8)
    if len(named) != _NAME * len(records):
        raise DamagedTables(where)
    keys = np.bitwise_or.reduce((named.reshape(-1, _NAME) & 0x7F) << _SHIFTS, axis=1)
    return Cells(keys.view(np.int64), b"".join(record[_NAME:] + END for record in records))
