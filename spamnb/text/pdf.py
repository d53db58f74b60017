"""The text of a PDF's first pages, by pypdf.

pypdf is slow, and a small file can ask much of it. So all the PDFs of a message share a budget of
work. It is counted and not timed, so that a message gives the same words on any machine.
"""

import io
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import pypdf
from pypdf.generic import (
    DecodedStreamObject,
    DictionaryObject,
    NameObject,
    NullObject,
    StreamObject,
)

MAX_PAGES = 3
MAX_STREAM_BYTES = 1 << 19  # once unpacked
# In steps, each of which takes about as long as one byte of a page's content: 2 microseconds.
MAX_STEPS = 200_000

_STEPS_A_FONT = 3000
_INFLATED_BYTES_A_STEP = 10
_MOST_ENTRIES = 20_000  # in any of the file's tables and lists
_MOST_FORMS = 20  # of a page
_MOST_NAME_CHARS = 32  # of a glyph
_MOST_MAPPED = 5000  # characters in the ranges of a font's map to Unicode

_INLINE_IMAGE = re.compile(rb"\sBI\s*+/.*?(?:\sEI\s|\Z)", re.S)
_FONT_CHOICE = re.compile(rb"(/[^\s/]{1,127}+)\s++[\d.+-]++\s++Tf")
_RANGES = re.compile(rb"beginbfrange(.*?)(?:endbfrange|\Z)", re.S)
_RANGE = re.compile(rb"<(\w{1,8}+)>\s*+<(\w{1,8}+)>\s*+(?:<\w*+>|\[[^\]]*+)")
_LONG_CODE = re.compile(rb"<[\w\s]{33}")

_LIMITS = pypdf.Configuration(
    zlib_maximum_output_length=MAX_STREAM_BYTES,
    lzw_maximum_output_length=MAX_STREAM_BYTES,
    brotli_maximum_output_length=MAX_STREAM_BYTES,
    run_length_maximum_output_length=MAX_STREAM_BYTES,
    ascii85_maximum_output_length=MAX_STREAM_BYTES,
    stream_decoding_work_maximum_length=4 * MAX_STREAM_BYTES,
    zlib_maximum_recovery_input_length=_MOST_ENTRIES,
    stream_filters_maximum_length=2,
    array_maximum_element_count=_MOST_ENTRIES,
    page_tree_maximum_entries=_MOST_ENTRIES,
    page_tree_maximum_page_entries=_MOST_ENTRIES,
    jbig2dec_binary=None,  # or pypdf would run that program, if it is installed
)

# pypdf logs each flaw that it meets, and those of a stranger's file are no news to the owner.
logging.getLogger("pypdf").setLevel(logging.CRITICAL + 1)


class _Spent(BaseException):
    """The budget has run out. It is no Exception, as pypdf catches those and carries on."""


class _Budget:
    """The work that is left for the PDFs of one message."""

    def __init__(self) -> None:
        self.steps = MAX_STEPS

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise _Spent


def text(files: Iterable[bytes]) -> str:
    """Return as much of the files' text as one budget allows. An encrypted file gives none."""
    budget = _Budget()
    found = []
    with suppress(_Spent), pypdf.apply_configuration(_LIMITS):
        for content in files:
            with suppress(Exception):  # a malformed file can make pypdf raise almost anything
                reader = _ChargedReader(content, budget)
                for page in () if reader.is_encrypted else islice(reader.pages, MAX_PAGES):
                    for streams, resources in _drawings(page):
                        found.append(_text_of(streams, resources, budget))
    return "\n".join(found)


class _ChargedFile(io.BytesIO):
    """Charges for each read. pypdf parses a byte at a time, so that measures its work."""

    def __init__(self, content: bytes, budget: _Budget) -> None:
        super().__init__(content)
        self._budget = budget

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        self._budget.spend(1 + len(data) // 1000)
        return data


class _ChargedReader(pypdf.PdfReader):
    """Charges for each object that is looked up, and for unpacking a stream of objects."""

    def __init__(self, content: bytes, budget: _Budget) -> None:
        self._budget = budget
        super().__init__(
            _ChargedFile(content, budget),
            xref_stream_maximum_entries=_MOST_ENTRIES,
            xref_rebuild_maximum_entries=_MOST_ENTRIES,
        )

    def get_object(self, indirect_reference: Any) -> Any:
        found = super().get_object(indirect_reference)
        self._budget.spend(1 + len(found) if isinstance(found, list | dict) else 1)
        if isinstance(found, StreamObject) and found.get("/Type") == "/ObjStm":
            self._budget.spend(len(_unpacked(found, self._budget)))
        return found


def _drawings(page: pypdf.PageObject) -> Iterator[tuple[list[Any], DictionaryObject]]:
    """Yield the content streams and resources of a page, and then of each form that it holds.

    pypdf would read a form each time that it is drawn, which can be exponentially often.
    """
    resources = _entry(page, "/Resources")
    yield _items(page, "/Contents") or [_entry(page, "/Contents")], resources
    pending = [resources]
    for outer in islice(pending, _MOST_FORMS):  # which grows as we go
        objects = _entry(outer, "/XObject")
        for form in (_entry(objects, name) for name in islice(objects, _MOST_FORMS)):
            if form.get("/Subtype") == "/Form":
                own = _entry(form, "/Resources")
                yield [form], own or outer
                if not any(own is each for each in pending):
                    pending.append(own)


def _text_of(streams: list[Any], resources: DictionaryObject, budget: _Budget) -> str:
    """Have pypdf read a page that holds only the content and fonts that we can afford."""
    content = b"\n".join([_unpacked(each, budget) for each in streams])
    content = _INLINE_IMAGE.sub(b" ", content)
    offered = _entry(resources, "/Font")
    fonts = DictionaryObject()
    for name in dict.fromkeys(_FONT_CHOICE.findall(content, 0, budget.steps)):
        key = NameObject(name.decode("latin-1"))
        if key in offered:
            fonts[key] = _affordable(_entry(offered, key), budget)
    # Text lies between BT and ET, so a cut there leaves no string open.
    content = content[: content.rfind(b"ET", 0, budget.steps) + 2] if fonts else b""
    budget.spend(len(content))
    stream = DecodedStreamObject()
    stream.set_data(content)
    page = pypdf.PageObject()
    page[NameObject("/Contents")] = stream
    page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
    return page.extract_text()


def _affordable(font: DictionaryObject, budget: _Budget) -> DictionaryObject:
    """Charge for a font, and return it less its glyphs' shapes and any table that is too costly."""
    budget.spend(_STEPS_A_FONT)
    font = DictionaryObject(font)
    font.pop("/FontDescriptor", None)
    glyph_names = _items(_entry(font, "/Encoding"), "/Differences")
    budget.spend(len(glyph_names) + sum(map(_width_count, _items(font, "/DescendantFonts"))) // 4)
    # pypdf takes a name that it does not know for the glyph's text, each time that it is drawn.
    if any(isinstance(name, str) and len(name) > _MOST_NAME_CHARS for name in glyph_names):
        del font["/Encoding"]
    table = _unpacked(_entry(font, "/ToUnicode"), budget)
    mapped = sum(
        abs(int(last, 16) - int(first, 16))
        for ranges in _RANGES.findall(table)
        for first, last in _RANGE.findall(ranges)
    )
    # So wide a map is in practice the identity, which is also what pypdf assumes without one.
    if mapped > _MOST_MAPPED or _LONG_CODE.search(table):
        del font["/ToUnicode"]
    else:
        budget.spend(len(table) // 2 + mapped)
    return font


def _width_count(font: DictionaryObject) -> int:
    """Count the widths that a font lists, as `first [widths]` or as `first last width`."""
    count = 0
    numbers: list[int] = []
    for item in _items(font, "/W"):
        if isinstance(item, list):
            count += len(item)
            numbers = []
        elif len(numbers) == 2:
            count += abs(numbers[1] - numbers[0]) + 1
            numbers = []
        else:
            numbers.append(int(item))
    return count


def _unpacked(stream: object, budget: _Budget) -> bytes:
    """Return a stream's bytes, or none if it is no stream."""
    if not isinstance(stream, StreamObject):
        return b""
    data = stream.get_data()
    filters = _items(stream, "/Filter") or [stream.get("/Filter", "/FlateDecode")]
    is_native = filters == ["/FlateDecode"] and "/DecodeParms" not in stream  # the rest is Python
    budget.spend(1 + len(data) // (_INFLATED_BYTES_A_STEP if is_native else 2))
    return data


def _entry(holder: DictionaryObject, name: str) -> DictionaryObject:
    """Return the dictionary or stream under a name, or an empty one."""
    found = holder.get(name, NullObject()).get_object()
    return found if isinstance(found, DictionaryObject) else DictionaryObject()


def _items(holder: DictionaryObject, name: str) -> list[Any]:
    """Return the items of the array under a name, or none."""
    found = holder.get(name, NullObject()).get_object()
    return [item.get_object() for item in found] if isinstance(found, list) else []
