"""Mail is read as a client shows it."""

import base64

import pytest
from helpers import ROOT, tokens

from spamnb.sources import Item, files

CASES = ROOT / "tests/fixtures/reading"


def mail(body, kind="text/html; charset=utf-8", extra=""):
    body = body.encode() if isinstance(body, str) else body
    return f"Subject: x\nContent-Type: {kind}\n{extra}\n".encode() + body


def multipart(kind, *parts):
    return mail(
        b"".join(b"--%b\n%b\n" % (kind.encode(), p) for p in parts),
        f"multipart/{kind}; boundary={kind}",
    )


def sight_of(word, raw):
    return "seen" if word in tokens(raw) else "hidden"


@pytest.mark.parametrize(
    ("name", "wanted", "unwanted"),
    [
        ("hidden-padding.eml", "casino trick:hidden-text", "committee compiler"),
        ("hidden-by-stylesheet.eml", "casino", "committee"),
        ("visible-text-dropped.eml", "greenhouse", "hidden-text"),
        ("wrapped-link.eml", "url:seedshop", "mismatch safelinks"),
        ("punycode-link.eml", "url:bücher", "mismatch"),
        ("charset-undeclared.eml", "gemüse küche", ""),
        ("charset-mislabelled.eml", "gemüse küche", ""),
        ("charset-alias.eml", "会議 予定", ""),
        ("subject-split-character.eml", "eröffnung", ""),
        ("subject-glued-word.eml", "frisches gemüse", ""),
        ("styled-letters.eml", "confirm payment trick:styled-letters", ""),
        ("calendar-invite.eml", "antivirus refund", "dtstart"),
        ("emlx.emlx", "seedlings from:ann", "plist"),
        ("smime-opaque.eml", "greenhouse thursday", ""),
        ("encoding-field-spacing.eml", "greenhouse", ""),
        ("base64-footer.eml", "greenhouse garden", "\ufffd"),
        ("flowed-delsp.eml", "greenhouse thursday", ""),
        ("text-attachment.eml", "password url:relogin", ""),
    ],
)
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_each_reported_case(name, wanted, unwanted, ending):
    found = tokens(files.load(Item("", (CASES / name).read_bytes().replace(b"\n", ending))).content)
    assert set(wanted.split()) <= found.keys()
    assert not [token for token in found for each in unwanted.split() if each in token]


@pytest.mark.parametrize(
    ("sight", "page"),
    [
        *(
            ("hidden", f'<p style="{style}">word')
            for style in (
                "color:rgb(253 254 255)", "color:hsl(0,0%,99%)", "color:#0000", "color:snow",
                "color:rgba(0,0,0,.02)", "background:#010101", "font:0/0 a", "font-size:.1em",
                "display:/**/none", "d\\69splay:none", "display:none;display:a",
                "visibility:collapse",
                "position:absolute;left:-99em", "text-indent:-9999px", "clip:rect(0 0 0 0)",
                "clip-path:inset(100%)", "transform:scale(0)", "height:1px;overflow:hidden",
                "color:white;color:nonsense", "color:#111;background:currentcolor",
            )
        ),
        ("hidden", '<div style="opacity:.2"><p style="opacity:.2">word'),
        ("hidden", '<div style="font-size:40%"><p style="font-size:40%">word'),
        ("hidden", '<div style="font-size:0"><p style="font-size:2em">word'),
        ("hidden", '<body bgcolor=000 text="#000"><p>word'),
        ("hidden", "<div bgcolor=black><font color=white>word"),
        ("hidden", "<style>p{color:#fff!important}</style><p style='color:#000'>word"),
        ("hidden", "<style>#i{display:none}.a{display:block}</style><p id=i class=a>word"),
        ("hidden", "<style>div>p b,i+u{opacity:0}</style><div><p><s><b>word"),
        ("hidden", "<style>@media screen{[data-x]{display:none}}</style><p data-x>word"),
        ("seen", "<style>div>b{opacity:0}</style><div><p><b>word"),
        ("seen", "<style>.a{display:none}.a{display:block}</style><p class=a>word"),
        ("seen", "<style>.a{color:#fff}</style><p class=a style='color:#000'>word"),
        ("seen", "<style>/*p{display:none}*/p:hover,p::before{opacity:0}</style><p>word"),
        ("seen", "<style media=print>p{display:none}</style><p>word"),
        ("seen", "<style>td{background:navy}</style><table><td><font color=white>word"),
        ("seen", '<div style="visibility:hidden"><p style="visibility:visible">word'),
        ("seen", '<font color=white><a href="http://a.example">word</a>'),
        ("seen", '<p style="color:#777;font-size:9px;left:-9999px;height:0">word'),
        ("seen", "<style>@media(max-width:600px){.a{display:none}}</style><p class=a>word"),
        ("seen", "<style>p{display:none}@media(color){p{display:block}}</style><p>word"),
        ("seen", "<style>p:not(.b){display:none}</style><p>word"),
        ("seen", '<p style="color:#fff;background:url(a.png)">word'),
        ("seen", '<p style="color:var(--a)">word'),
        ("seen", '<p style="color:#d0d0d0">word'),
        ("seen", '<p style="color:#fff;background:var(--b)">word'),
        ("seen", '<p style="color:ffffff">word'),
        ("seen", '<div style="font-size:0"><table><td>word'),
        ("seen", '<table><td style="height:0;overflow:hidden">word'),
        ("seen", '<p style="background-clip:text;color:transparent">word'),
        ("seen", "<style>@media(color){body{background:#012}}</style><font color=white>word"),
        ("hidden", "<style>:is(.a){display:none}</style><p class=a>word"),
        ("hidden", "<font color=#fffffg>word"),
        ("seen", '<body bgcolor="#003366;"><font color=white>word'),
        ("seen", "<img src=a alt=word>"),
        ("seen", f"<style>{'.a{top:0}' * 20_000}</style><p>word"),
    ],
    ids=lambda value: value[:70],
)  # fmt: skip
def test_visibility_follows_the_cascade(sight, page):
    assert sight_of("word", mail(page)) == sight


@pytest.mark.parametrize(
    "page",
    [
        "<style>@media (prefers-color-scheme: dark){p{color:#fff!important}}</style><p>word",
        "<style>@media screen and (prefers-color-scheme:dark){*{background:#000}}</style><p>word",
        "<style media='(prefers-color-scheme: dark)'>p{display:none}</style><p>word",
        "<style>@keyframes a{p{opacity:0}}@media print{p{color:#fff}}</style><p>word",
        "<style>@media(color){p{color:#fff;font-size:0;opacity:0}}</style><p>word",
        '<p style="width:calc(100% - 20px);overflow:hidden">word',
        '<p style="width:0;width:calc(50%);overflow:hidden;opacity:var(--a)">word',
        '<div style="font-size:0"><p style="font-size:clamp(1rem, 2vw, 2rem)">word',
        '<p style="color:#fff;background:linear-gradient(rgb(0,0,0),#fff)">word',
        '<p style="opacity:0;animation:appear 1s forwards">word',
        "<p style=\"font-family:'a;display:none;';background:url(a;display:none;)\">word",
        f"<style>{' ' * 300_000}p{{background:#000}}</style><p style='color:#fff'>word",
    ],
    ids=lambda value: value[:70],
)
def test_text_counts_in_full_unless_it_is_surely_hidden(page):
    def of_the_text(raw):
        return {token: n for token, n in tokens(raw).items() if not token.startswith("html:")}

    assert of_the_text(mail(page)) == of_the_text(mail("<p>word"))


@pytest.mark.parametrize(
    "sheet",
    [
        "p{display:none}@media (prefers-color-scheme:dark){p{display:block}}",
        "p{display:none}@media print{p{display:block}}",
        "p{display:none}@media(max-width:600px){p{display:none;width:100%}}",
        "@import url(a);@media(color){b{top:0}}a{content:'}'}p{display:none}",
        "<!-- P.A {DISPLAY: NONE} -->",
        "p[title='a:b, c']{display:none}",
    ],
)
def test_rules_that_show_nothing_leave_text_hidden(sheet):
    page = f"<style>{sheet}</style><p class=a title='a:b, c'>word"
    assert sight_of("word", mail(page)) == "hidden"


@pytest.mark.parametrize(
    ("target", "shown", "is_mismatch"),
    [
        ("https://evil.gov.uk/", "www.bank.gov.uk", True),
        ("https://evil.ne.jp/", "bank.ne.jp", True),
        ("https://evil.github.io/", "https://bank.github.io", True),
        ("https://evil.test\\@shop.example/", "shop.example", True),
        ("https://evil.test/login?next=https://shop.example", "shop.example", True),
        ("https://urldefense.com/v3/__https://evil.test__;!!x$", "shop.example", True),
        ("https://evil.test/login?r=https://shop.example", "shop.example", True),
        ("https://sites.google.com/evil?q=https://shop.example", "shop.example", True),
        ("//ev\nil.test/", "shop.example", True),
        ("https://evil.test/", "report.pdf", False),
        ("https://A.SH%4fP.example./", "www.shop.example", False),
        ("https://urldefense.com/v3/__https:/shop.example/a__;!!x$", "shop.example", False),
        (
            "https://urldefense.proofpoint.com/v2/url?u=https-3A__shop.example_a&d=x",
            "shop.example",
            False,
        ),
        ("https://www.google.com/url?q=https://shop.example/&sa=D", "shop.example", False),
        ("https://t.test/L0/https:%2F%2Fshop.example%2F/1", "shop.example", False),
    ],
)
def test_links_are_compared_by_site_through_their_wrappers(target, shown, is_mismatch):
    found = tokens(mail(f'<a href="{target}">{shown}</a>'))
    assert ("trick:link-mismatch" in found) == is_mismatch and "url:urldefense" not in found
    assert "url:evil" in found or "url:shop" in found


def test_an_unknown_redirector_cannot_hide_behind_its_target():
    found = tokens("see https://evil.test/r?url=https%3A%2F%2Fshop.example")
    assert {"url:evil", "url:shop", "trick:redirect"} <= found.keys()


@pytest.mark.parametrize(
    ("text", "codec", "kind"),
    [
        *(
            ("회의 일정", name, f"text/plain; charset={name}")
            for name in ("cp949", "ms949", "ISO-2022-KR")
        ),
        *(
            ("會議", name, f"text/plain; charset={name}")
            for name in ("cp936", "cp950", "ISO-2022-JP-2")
        ),
        *(
            ("Küche", name, f"text/plain; charset={name}")
            for name in ("ibm850", "latin-1", "UTF-7")
        ),
        ("Küche", "utf-8", "text/plain; charset=iso-8859-1"),
        ("Ваш заказ готов, спасибо", "cp1251", "text/plain; charset=us-ascii"),
        ("Привет", "koi8-r", "text/plain; charset*=us-ascii''koi8-r"),
        ("Привет", "koi8-r", "text/plain (a) ; charset*0=koi; charset*1=8-r"),
        ("plain-words", "ascii", "text/plain; charset=punycode"),
        ("<meta charset=cp1251>Да", "cp1251", "text/html (comment)"),
    ],
)
def test_charsets(text, codec, kind):
    def words(raw):
        return {token for token in tokens(raw) if ":" not in token}

    encoded = mail(
        base64.encodebytes(text.encode(codec)), kind, "Content-Transfer-Encoding: base64\n"
    )
    assert words(encoded) == words(mail(text))


def test_a_bad_byte_costs_only_itself():
    assert "привет" in tokens(mail("Привет ".encode() + b"\xa9", "text/plain; charset=utf-8"))


def test_one_page_cannot_hide_the_next_and_a_forms_target_is_a_link():
    second = mail('word<form action="http://evil.test/">')
    assert {"word", "url:evil"} <= tokens(multipart("mixed", mail("<title>"), second)).keys()


def test_html_counts_when_a_later_alternative_has_no_text():
    empty = multipart("related", mail("AAAA", "image/png"))
    assert "word" in tokens(
        multipart("alternative", mail("twin", "text/plain"), mail("word"), empty)
    )


@pytest.mark.parametrize("text", ["f\u0336r\u0336e\u0336e\u0336", "🅕🅡🅔🅔", "ғʀᴇᴇ", "⒡⒭⒠⒠"])
def test_styled_letters(text):
    assert {"free", "trick:styled-letters"} <= tokens(text).keys()
