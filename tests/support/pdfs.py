"""Write small PDFs, and mail that carries them."""

import base64
import zlib

HELVETICA = b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"
FIRST_EXTRA = 4  # the number of the first of a document's `extras`


def line(text):
    return b"BT /F1 12 Tf (%b) Tj ET\n" % text.encode()


def stream(content, entries=b""):
    packed = zlib.compress(content)
    return b"<</Length %d/Filter/FlateDecode%b>>\nstream\n%b\nendstream" % (
        len(packed),
        entries,
        packed,
    )


def document(pages, *, font=HELVETICA, resources=b"", extras=(), trailer=b""):
    """Return a PDF with a page for each content."""
    first = FIRST_EXTRA + len(extras)
    kids = b" ".join(b"%d 0 R" % (first + 2 * n) for n in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[%b]/Count %d/Resources<</Font<</F1 3 0 R>>%b>>>>"
        % (kids, len(pages), resources),
        font,
        *extras,
    ]
    for content in pages:
        page = b"<</Type/Page/Parent 2 0 R/Contents %d 0 R>>" % (len(objects) + 2)
        objects += [page, stream(content)]
    file = b"%PDF-1.4\n"
    table = b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, each in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%b\nendobj\n" % (number, each)
    end = b"trailer<</Size %d/Root 1 0 R%b>>\n" % (len(objects) + 1, trailer)
    return file + table + end + b"startxref\n%d\n%%%%EOF\n" % len(file)


def mail(*files, kind="application/pdf"):
    head = f"\n--b\nContent-Type: {kind}\nContent-Transfer-Encoding: base64\n\n".encode()
    attached = b"".join(head + base64.encodebytes(file) for file in files)
    return b"Content-Type: multipart/mixed; boundary=b\n\n--b\n\nSee attached.%b--b--\n" % attached
