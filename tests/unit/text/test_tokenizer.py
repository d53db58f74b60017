"""The tokens and the identity of a message."""

import base64
import gzip
import quopri
import unicodedata
from email.utils import getaddresses

import pytest
import zstandard
from helpers import document_of, documents, tokens

from spamnb.errors import InputError
from spamnb.reading.message import identity_of, unwrap
from spamnb.text import addresses, bag, transport
from spamnb.text.memo import memo

MAIL = (
    b"From: Shop <sales@shop.example>\nTo: you@home.example\nSubject: Big offer\n"
    b"Date: Mon, 2 Mar 2026 10:00:00 +0000\nMessage-ID: <1@shop.example>\n\n"
    b"Hello there\nFrom now on see http://shop.example/deals?key=secret\n"
)


def mail(body, kind="text/plain; charset=utf-8", extra=""):
    body = body.encode() if isinstance(body, str) else body
    return f"Subject: x\nContent-Type: {kind}\n{extra}\n".encode() + body


def html(body):
    return tokens(mail(body, "text/html; charset=utf-8"))


def test_headers_are_prefixed_and_links_lose_their_query():
    found = tokens(MAIL)
    assert {"subject:offer", "from:shop", "hello", "url:deals", "url:?"} <= found.keys()
    assert not any("secret" in token for token in found)


def test_identities_and_keys_are_frozen():
    assert identity_of(MAIL) == "a4bf99f872726636fddd7db3e7b9054b"
    assert unwrap("two  words\n", repeat=1).identity == "41396076988d437e217dcfaf5a1e9fab"
    assert list(bag.spelt([(b"subject:", b"offer"), (b"", b"x" * 40)])) == [
        -8343396639548819942,
        -6274389091130013040,
    ]


@pytest.mark.parametrize(
    "form",
    [
        lambda raw: raw.replace(b"\n", b"\r\n"),
        lambda raw: b"From a@b.example Mon Mar  2 10:00:00 2026\n" + raw,
        lambda raw: b"\xef\xbb\xbf" + raw,
        lambda raw: raw.replace(b"\nFrom now", b"\n>From now") + b"\n\n",
        lambda raw: raw.replace(b"\n", b"\r"),
        gzip.compress,
        zstandard.compress,
        lambda raw: (
            b"X-Spam-Flag: YES\nX-Spamnb: spam;\n probability=1\nX-Bogosity: Spam\nStatus: RO\n"
            b"X-TUID: abc\nX-Mozilla-Status: 0001\nContent-Length: 5\nX-Rspamd-Score: 9\n" + raw
        ),
    ],
)
def test_transport_changes_neither_identity_nor_tokens(form):
    assert identity_of(form(MAIL)) == identity_of(MAIL)
    assert tokens(form(MAIL)) == tokens(MAIL)


def test_another_body_is_another_identity():
    assert identity_of(MAIL + b"more\n") != identity_of(MAIL)


def test_an_upstream_subject_tag_is_not_evidence():
    assert tokens(MAIL.replace(b"Big", b"***SPAM*** Big")) == tokens(MAIL)


@pytest.mark.parametrize(
    ("text", "charset", "codec"),
    [
        ("会議は明日です", "ISO-2022-JP", "iso2022_jp"),
        ("免费发票 朱镕基", "gb2312", "gbk"),
        ("免費發票", "big5", "big5"),
        ("Привет мир", "KOI8-R", "koi8_r"),
        ("Привет мир", "windows-1251", "cp1251"),
        ("café “œuvre”", "iso-8859-1", "cp1252"),
        ("café au lait", "utf-16", "utf-16"),
        ("무료 상담", "ks_c_5601-1987", "cp949"),
    ],
)
def test_a_declared_charset_gives_the_same_words(text, charset, codec):
    body, kind = base64.encodebytes(text.encode(codec)), f'text/plain; charset="{charset}"'
    assert tokens(mail(body, kind, "Content-Transfer-Encoding: base64\n")) == tokens(mail(text))


def test_transfer_encoding_and_normal_form_do_not_matter():
    text = "Café déjà vu " * 12
    quoted = mail(
        quopri.encodestring(text.encode()), extra="Content-Transfer-Encoding: quoted-printable\n"
    )
    assert tokens(quoted) == tokens(mail(text)) == tokens(mail(unicodedata.normalize("NFD", text)))


def test_raw_and_encoded_headers_agree():
    assert tokens("Subject: Café\n\nx".encode()) == tokens(b"Subject: =?latin1?q?Caf=E9?=\n\nx")


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("免费发票", "发票"),
        ("無料です", "です"),
        ("무료상담", "상담"),
        ("สินค้า", "สิ"),
        ("हिन्दी भाषा", "हिन्दी"),
        ("مرحبا بكم", "مرحبا"),
    ],
)
def test_every_script_yields_words(text, word):
    assert word in tokens(text)


@pytest.mark.parametrize(
    ("text", "trick"),
    [
        ("via\u200bgra", "invisible-character"),
        ("via\u00adgra", "invisible-character"),
        ("ｖｉａｇｒａ", "styled-letters"),
        ("𝐯𝐢𝐚𝐠𝐫𝐚", "styled-letters"),
        ("viаgrа", "look-alike-letters"),
        ("via<!-- x -->gra", "split-word"),
        ("via<b></b>gra", "split-word"),
    ],
)
def test_a_disguise_is_undone_and_noted(text, trick):
    assert {"viagra", f"trick:{trick}"} <= html(f"<p>buy {text} now").keys()


def test_honest_mail_is_charged_with_no_trick():
    page = '<p>Привет</p><p>hello<br>there <a href="http://www.a.example/x">a.example</a>'
    assert not [token for token in html(page) if token.startswith("trick:")]


def test_link_text_that_names_another_host_is_noted():
    assert "trick:link-mismatch" in html(
        '<a href="http://bank.example@evil.test">https://bank.example</a>'
    )


@pytest.mark.parametrize(
    "page",
    [
        '<div style="DISPLAY: none !important"><p>agenda</div>',
        '<span style="font-size:0px">agenda</span>',
        "<font color=white>agenda</font>",
        '<table bgcolor="#123"><td><i style="color:#112233">agenda</i></table>',
        "<style>.a{visibility:hidden}</style><p class=a>agenda</p>",
        '<p style="max-height:0;overflow:hidden">agenda</p>',
        "<p hidden>agenda</p>",
    ],
)
def test_hidden_text_earns_nothing(page):
    found = html("<p>pills</p>" + page)
    assert "agenda" not in found and {"pills", "trick:hidden-text"} <= found.keys()


@pytest.mark.parametrize(
    ("opening", "is_trick"),
    [
        ("Your order is on its way, and should arrive on Thursday.", False),
        ("Your order is on its way." + "&nbsp;&zwnj;&#847; " * 300, False),
        ("The committee approved the minutes. " * 20, True),
    ],
    ids=["preview", "spaced-preview", "padding"],
)
def test_a_short_hidden_preview_line_is_no_trick(opening, is_trick):
    found = html(f'<div style="display:none">{opening}</div><p>Thank you')
    assert ("trick:hidden-text" in found) == is_trick


@pytest.mark.parametrize(
    "page",
    [
        '<table bgcolor=black><td><font color="#fff">agenda</font></table>',
        '<div style="font-size:0"><p style="font-size:14px">agenda</div>',
    ],
)
def test_visible_text_is_not_taken_for_hidden(page):
    assert "agenda" in html(page)


def test_an_attachment_alone_gives_its_name_and_type():
    found = tokens(mail("AAAA", 'application/zip; name="invoice.zip"'))
    assert {"part:application/zip", "file:invoice"} <= found.keys() and "aaaa" not in found


@pytest.mark.parametrize(
    "raw",
    [
        mail("visible words", "multipart/mixed"),
        mail("--real\nContent-Type: text/plain\n\nvisible words\n", "multipart/mixed; boundary=x"),
        mail("--x\n\nvisible words\n", "multipart/mixed; boundary=x"),
        mail("dmlzaWJs!ZSB3b3Jkcw\n", extra="Content-Transfer-Encoding: base64\n"),
        mail("visible words", "text/plain; charset=nonsense"),
        b"visible words",
        b"Note: visible words",
    ],
)
def test_broken_mime_still_yields_its_words(raw):
    assert {"visible", "words"} <= tokens(raw).keys()


def test_signatures_neither_crowd_out_the_body_nor_fill_the_vocabulary():
    noise = "".join(f"\n {base64.b64encode(bytes([n]) * 40).decode()}" for n in range(200))
    head = f"DKIM-Signature: d=shop.example; b={noise}\nARC-Seal: b={noise}\n".encode()
    assert (tokens(head + MAIL) - tokens(MAIL)).keys() == {"dkim-signature:shop.example"}


def test_long_numbers_are_kept_only_as_shapes():
    assert not [token for token in tokens(mail("card 4111222233334444")) if "411" in token]


@pytest.mark.parametrize(
    "raw",
    [
        b"".join(
            b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(3000)
        ),
        mail("--x\n\nword\n" * 50_000, "multipart/mixed; boundary=x"),
        mail("<div><b>" * 100_000, "text/html"),
        mail(
            " ".join(
                f"{n:x}".translate(str.maketrans("0123456789", "ghijklmnop")) for n in range(20_000)
            )
        ),
        b"Subject: " + b"word " * 500_000,
        b"Subject: " + b"=?utf-8?q?a?= " * 300_000,
        mail("<a " + " ".join(f'a{n}=">"' for n in range(100_000)), "text/html"),
    ],
    ids=["deep", "parts", "tags", "words", "header", "encoded", "attributes"],
)
def test_extreme_mail_gives_a_bounded_bag(raw):
    assert 0 < len(document_of(raw).bag.keys) <= bag.MAX_DISTINCT_TOKENS


def test_a_compression_bomb_is_refused():
    with pytest.raises(InputError, match="100 MiB"):
        transport.decompress(zstandard.compress(bytes(101 << 20)))


def test_a_batch_gives_the_same_bags_as_single_messages():
    contents = [MAIL, "", "a text", mail("<p>x", "text/html"), b""]
    assert [d.bag.pack() for d in documents(contents)] == [
        document_of(c).bag.pack() for c in contents
    ]


@pytest.mark.parametrize(
    "name", ["", "Ann ", "A. Lee ", "Ann  Lee", "Zoë ", '"Lee, Ann" ', '""', r'"a\"b" ', "A (b) "]
)
@pytest.mark.parametrize(
    "address", ["<a.b+c@d.example>", "a@d.example", "<a..b@d>", "<a@d", "a@d>"]
)
def test_the_quick_way_to_split_an_address_agrees_with_the_library(name, address):
    field = name + address
    assert addresses._pairs(field) == getaddresses([field], **addresses._LENIENT)


def test_a_memo_forgets_once_its_keys_are_too_long():
    calls = []
    remembered = memo(1000)(calls.append)
    for key in ("a", "a", "b" * 2000, "c", "a"):
        remembered(key)
    assert calls.count("a") == 2
