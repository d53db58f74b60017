"""A PDF's first pages count as a text attachment does, and no PDF harms the message around it."""

import subprocess
import sys

import pytest
from helpers import ROOT, tokens
from pdfs import document, line, mail, stream

from spamnb.text import mime, pdf

CASES = ROOT / "tests/fixtures/reading"
LETTER = document([line("greenhouse")])
FORM = b"/Subtype/Form"


def mapped_by(table, content):
    font = b"<</Type/Font/Subtype/Type0/Encoding/Identity-H/ToUnicode 4 0 R>>"
    return document([b"BT /F1 9 Tf <%b> Tj ET" % content], font=font, extras=[stream(table)])


def test_a_scam_and_a_letter_that_are_only_pdfs_give_their_words():
    assert {"beneficiary", "fund"} <= tokens((CASES / "pdf-scam.eml").read_bytes()).keys()
    assert {"branch", "patch"} <= tokens((CASES / "pdf-letter.eml").read_bytes()).keys()


def test_its_text_counts_as_a_text_attachments_does():
    text = "Claim 500 dollars at https://prize.example/now"
    as_text = tokens(mail(text.encode(), kind="text/plain\nContent-Disposition: attachment"))
    as_pdf = tokens(mail(document([line(text)])))
    assert list(as_pdf - as_text) == ["part:application/pdf"]
    assert list(as_text - as_pdf) == ["part:text/plain"]


def test_it_is_known_by_its_name_too():
    assert "greenhouse" in tokens(mail(LETTER, kind="application/octet-stream; name=a.PDF"))


def test_text_that_is_only_named_as_a_pdf_is_still_read():
    assert "greenhouse" in tokens(mail(b"greenhouse", kind="text/plain; name=a.pdf"))


def test_only_the_first_pages_of_the_first_files_are_read():
    words = ["one", "two", "three", "four"]
    for files in ([document(list(map(line, words)))], [document([line(w)]) for w in words]):
        assert [word in tokens(mail(*files)) for word in words] == [True, True, True, False]


def test_a_page_past_the_budget_gives_its_start():
    found = tokens(mail(document([line("first ") + line("filler ") * 12_000 + line("last")])))
    assert "first" in found and "last" not in found


@pytest.mark.parametrize(
    "file",
    [
        document([b"/X Do"], resources=b"/XObject<</X 4 0 R>>", extras=[stream(line("hi"), FORM)]),
        document([b"q BI /W 1 ID %b EI Q " % bytes(300_000) + line("hi")]),
        mapped_by(b"beginbfrange <0001> <0002> <0068> endbfrange", b"00010002"),
        mapped_by(b"beginbfrange <0000> <FFFF> <0000> endbfrange", b"00680069"),
        document([line("hi")]).replace(b"startxref\n", b"startxref\n1"),
    ],
    ids=["form", "inline-image", "map", "identity-map", "wrong-offset"],
)
def test_text_is_found_however_it_is_drawn(file):
    assert "hi" in tokens(mail(file))


ENCRYPTION = b"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O(%b)/U(%b)>>" % (b"o" * 32, b"u" * 32)
UNREAD = {
    "encrypted": document([line("greenhouse")], trailer=ENCRYPTION),
    "cut": LETTER[:200],
    "noise": b"%PDF-1.4\n" + bytes(range(256)) * 100,
    "huge": LETTER + b"\n" * mime.MAX_PDF_BYTES,
    "bomb": document([line("greenhouse") + b" " * (40 * pdf.MAX_STREAM_BYTES)]),
    "deep": document([b"BT /F1 9 Tf " + b"[" * 100_000 + b" ET"]),
    "circle": LETTER.replace(b"/Kids[4 0 R]", b"/Kids[2 0 R]"),
    "many-forms": document(
        [b"/X Do " * 10_000],
        resources=b"/XObject<</X 4 0 R>>",
        extras=[stream(b"/X Do " * 10_000, FORM)],
    ),
    "long-table": LETTER.replace(b"/Type/Catalog", b"/A[%b]" % (b"[0]" * 300_000)),
}


@pytest.mark.parametrize("name", UNREAD)
def test_one_that_cannot_be_read_counts_as_any_other_attachment(name, capfd, caplog):
    found = tokens(mail(UNREAD[name]))
    assert found == tokens(mail(b"no document")) and "attached" in found
    assert capfd.readouterr() == ("", "") and not caplog.records


def test_a_glyph_with_a_long_name_does_not_multiply_the_text():
    font = b"<</Type/Font/Subtype/Type1/Encoding<</Differences[97/%b]>>>>" % (b"x" * 4000)
    assert pdf.text([document([line("a" * 100)], font=font)]) == "a" * 100


def test_fonts_with_many_widths_use_up_the_budget():
    font = b"<</Subtype/Type0/Encoding/Identity-H/DescendantFonts[<</W[0 65000 5]>>]>>"
    forms = b"/XObject<<%b>>" % b"".join(b"/X%d 4 0 R" % n for n in range(20))
    drawn = stream(b"BT /F1 9 Tf <0061> Tj ET", FORM)
    found = pdf.text([document([b""], font=font, resources=forms, extras=[drawn])])
    assert 0 < found.count("a") < 20


def test_a_broken_one_does_not_hide_the_next():
    assert "greenhouse" in tokens(mail(UNREAD["cut"], LETTER))


def test_the_library_is_loaded_only_for_a_pdf():
    script = (
        "import sys, spamnb.text.tokenizer as t;"
        f"t.tokenize_mails([{mail(b'no document')!r}]); exit('pypdf' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
