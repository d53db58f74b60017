"""Make hostile input for each of our readers from a small grammar, and see how the reader takes it.

Any piece may be repeated or nested thousands of times, which finds steps that are not linear.
"""

# ruff: noqa: E501 - a rule reads best on one line

import base64
import gzip
import io
import random
import string
import tempfile
from contextlib import suppress

import pdfs
import zstandard
from helpers import documents

from spamnb.delivery.stamp import Stamp
from spamnb.errors import InputError
from spamnb.senders.sent import sent_message_of
from spamnb.server import spamd
from spamnb.sources import files, rows

MOST_BYTES = 1 << 20

RULES = {
    "mail": ["{field*}{entity}", "From {word}\n{field*}{entity}"],
    "field": [
        "Subject: {phrase*}\n",
        "{who}: {address*}\n",
        "Received: from {host} id {word*}; {date}\n",
        "Date: {date}\n",
        "References: <{word*}@{host}>\n",
        "Authentication-Results: {result*}\n",
        "DKIM-Signature: d={host}; {word*}\n",
        " {phrase}\n",
        "{word*}\n",
    ],
    "who": ["From", "To", "Cc", "Sender"],
    "address": ["{phrase} <{word*}@{host}>, ", "{word}:{address};", "({address})", '"', "\\", "@", "<"],
    "result": ["{host}; ", "dmarc=fail header.from={host};", "({result})", '"', "(", "; dmarc", " "],
    "date": ["Mon, 2 Mar 2026 10:00:00 +0000", "2 Mar {number} 10:{number} -{number}", "{word}"],
    "phrase": ["{word} ", "=?{charset}?Q?{word*}=C3?=", "=?{charset}?B?{word}?= ", "=?", "[spam] ", "?="],
    "charset": "utf-8 utf-7 utf-16 cp932 iso-2022-jp punycode hz hex x utf-8*en \0 us-ascii".split(" "),
    "entity": [
        "Content-Type: multipart/{kind}; boundary={boundary}\n\n{part*}--b--\n",
        "Content-Type: multipart/mixed; boundary=b\n\n--b\n{entity}",
        "Content-Type: message/rfc822\n\n{entity}",
        "Content-Type: {type}{parameter*}\n{encoding}\n{text*}",
        "Content-Type: {type}{parameter*}\nContent-Transfer-Encoding: base64\n\n{text*:base64}",
        "Content-Type: text/html\n\n{html*}",
        "Content-Type: application/pkcs7-mime\nContent-Transfer-Encoding: base64\n\n{signed:base64}",
    ],
    "signed": ["0\x80\x06\x09*\x86H\x86\xf7\r\x01\x07\x02\xa0\x800\x80\x02\x01\x011\x000\x80"
               "\x06\x09*\x86H\x86\xf7\r\x01\x07\x01\xa0\x80$\x80{octets*}" + "\0" * 12],
    "octets": ["\x04\x03ab\n", "$\x80{octets}\0\0", "\x04\x84\xff\xff\xff\xff", "\x04\x00", "{word}"],
    "kind": ["mixed", "alternative", "digest", "related (x)"],
    "boundary": ["b", '"b"', "", "{word}"],
    "part": ["--b\n{entity}\n", "--b\n\n", "--b\nContent-Disposition: attachment{parameter*}\n{entity}\n"],
    "type": ["text/plain", "(x) text/html", "text/calendar", "image/svg+xml", "application/x", "{word*}"],
    "parameter": [
        "; charset={charset}", "; charset*{number}*={charset}''{word}", "; charset*=x", '; name="a.html"',
        "; format=flowed; delsp=yes", "; filename*={word*}", "({parameter})", ";\n ", '; a="',
    ],
    "encoding": ["", "Content-Transfer-Encoding: base64 \n", "Content-Transfer-Encoding: quoted-printable (x)\n"],
    "text": ["{word*} ", "{link} ", " \n", "\n", "=\n", "=", "\r", "SUMMARY;{word}:", "\n>", "\x1b$B", "+AGE"],
    "word": [
        *"a Word 0 . - _ % * : / www. \xcc\x81\xcc\x96 \xe2\x80\x8b \xd0\xb0 \xe4\xbc\x9a".split(" "),
        *["\xef\xb7\xba", "\xe1\xb4\x80", "\xff", "\0", "\xef\xbe\x9e\xcc\x81", " "],
    ],
    "number": ["0", "1", "-9999", "0.01", "1e999", "{digit*}", ".{digit*}"],
    "digit": ["0", "9"],
    "host": ["a.example", "xn--{word*}.example", "{word*}.co.uk", "urldefense.com", "[::1]", "{word}.{host}"],
    "link": ["https://{host}/{word*}", "http://{host}/?url={link}", "https://{host}/v3/__{link}", "www.{host}"],
    "html": [
        "<{tag} {attribute*}>{html}</{tag}>", "<{tag} {attribute}>{html}", "<{tag} {attribute}>", "{text}",
        "<style>{rule*}</style>", "<!--", "-->", "</{tag}>", "<", "&#{number};", "<meta charset={charset}>",
    ],
    "tag": "div span a font table td p body b svg select img li details option".split(),
    "attribute": [
        'style="{declaration*}" ', "class=a ", "id=b ", 'href="{link}" ', "color={colour} ", "hidden ",
        "bgcolor={colour} ", 'alt="{word*}" ', "{word*}= ", "a{digit*} ",
    ],
    "rule": ["{selector*}<{declaration*}>", "@media {word}<{rule}>", "@media screen<{rule}", "'", "/*", "*/", "<", ">"],
    "selector": ["div ", ".a", "#b", "* ", ",", "+", "~ ", ":not({selector})", ":", "[a]", ":root", "a", "\\"],
    "declaration": ["{property}:{value*};", "{property}:{value}!important;", "!", ";"],
    "property": "color background font font-size opacity display clip transform margin zoom height overflow".split(),
    "value": ["{number}", "{number}px ", "{number}em ", "{number}%", "{colour} ", "none", "rect({value*})",
              "scale({value})", "calc({value})", "\\69", "({value})", "url(", "hidden"],
    "colour": ["#fff", "white", "rgb({number},0,0)", "hsl({number} {number}% 0%/{number})", "lab(0 0 0)",
               "currentcolor", "color(srgb none 0 {number})", "hwb({number} 0% 0%)"],
    "pdf": ["{drawing*}"],
    "drawing": [
        "BT /F1 {number} Tf {showing*} ET\n", "/X Do ", "q ", "Q ", "{number} 0 0 {number} 0 0 cm ", "BT ", "ET ",
        "BI /W {number} ID {word*} EI ", " BI /", "/{word*} {number} Tf ", "[{drawing}", "({word*}", "<</A {drawing}",
    ],
    "showing": ["({text*}) Tj ", "[({word}) {number} <{digit*}>] TJ ", "{number} {number} Td ", "T* ", "({word})' "],
    "mbox": ["{entry*}", "{entry*:gzip}", "{entry*:zstd}", "{entry*:utf-16}", "{number}\nTo: a\n{plist*}"],
    "plist": ["<?xml ", "<plist", "<!DOCTYPE", "\n"],
    "entry": ["From a@b Mon Mar  2 10:00:00 2026\n", "From {word*} {number}:00\n", "From ", "\r", "\n", "To: {word*}\n",
              "Content-Length: {number}\n\n", "{word*}"],
    "table": ["{row*}", "label,text\n{row*}", "sep=;\n{row*}", '<"text":{json},"label":{json}>\n{row*}'],
    "row": ["{cell*}\n", "spam,{cell}\r", "ham\t{cell}\n", '<"text":{json}>\n'],
    "cell": ["{word*}", ",", "\t", '"', '"{cell}"', ";", "label", "text"],
    "json": ['"{word*}"', "[{json}]", "{number}", "null", '"\\ud800"'],
    "spamd": ["{verb} SPAMC/{number}.5\r\n{line*}\r\n{text*}"],
    "verb": ["CHECK", "PROCESS", "TELL", "PING", "HEADERS", "SKIP", "{word*}"],
    "line": ["Content-length: {number}\r\n", "Compress: zlib\r\n", "User: {word*}\r\n", "{word*}", "\r\n", ":"],
}  # fmt: skip
_BRACES = ("rule", "table", "row")  # in which < and > stand for braces
_CODINGS = {
    "base64": base64.encodebytes,
    "gzip": lambda data: gzip.compress(data, mtime=0),
    "zstd": zstandard.compress,
    "utf-16": lambda data: data.decode("latin-1").encode("utf-16"),
}


def generated(name, chance, depth=0):
    choices = RULES[name]
    template = chance.choice(choices if depth < 8 else [min(choices, key=lambda c: c.count("{"))])
    if depth > 14:
        return b""
    pieces = []
    for literal, symbol, coding, _ in string.Formatter().parse(template):
        pieces.append(
            (literal.translate({60: 123, 62: 125}) if name in _BRACES else literal).encode(
                "latin-1"
            )
        )
        if symbol == name and chance.random() < 0.15:  # nest what has been made so far
            pieces = [_repeated(b"".join(pieces), chance)]
        if symbol:
            count = chance.randint(0, 4) if symbol.endswith("*") else 1
            made = [generated(symbol.rstrip("*"), chance, depth + 1) for _ in range(count)]
            if made and symbol.endswith("*") and chance.random() < 0.06:
                made[0] = _repeated(made[0], chance)
            pieces.append(_CODINGS.get(coding, bytes)(b"".join(made)[:MOST_BYTES]))
    return b"".join(pieces)[:MOST_BYTES]


def _repeated(piece, chance):
    return piece * min(int(10 ** chance.uniform(1, 5.5)), MOST_BYTES // (len(piece) or 1))


def read_mail(data):
    documents([data])
    sent_message_of(data)


def read_html(data):
    documents([b"Content-Type: text/html\n\n" + data])


def read_pdf(data):
    """Read it as a page's content. Half the time, a few bytes of the file are changed."""
    chance = random.Random(data[:100])
    whole = pdfs.document([data])
    damaged = bytearray(whole)
    for _ in range(3):
        damaged[chance.randrange(len(damaged))] = chance.choice(b"0 9/<>[]R(")
    documents([pdfs.mail(chance.choice([whole, damaged]))])


def read_mbox(data):
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        for item in files.live_messages(files.File(file.name)):
            with suppress(InputError):
                files.load(item)


def read_table(data):
    """A table is no one message, and a megabyte can hold a second's worth of rows."""
    file = io.StringIO(data[: MOST_BYTES // 4].decode(errors="replace"), newline="")
    for _ in rows.read(file, "table", rows.Columns(), lambda _: None):
        pass


def read_spamd(data):
    with suppress(spamd.Refusal):
        parser = spamd.RequestParser(MOST_BYTES)
        for start in range(0, len(data), 4096):
            if request := parser.feed(data[start : start + 4096]):
                spamd.verdict_reply(request, Stamp("spam", 1, 9))
                return
        parser.feed(b"")


READERS = {
    "mail": read_mail,
    "html": read_html,
    "pdf": read_pdf,
    "mbox": read_mbox,
    "table": read_table,
    "spamd": read_spamd,
}


def case(reader, seed):
    """Return the same input for the same arguments. Some have a few bytes changed or are cut."""
    chance = random.Random(f"{reader} {seed}")
    data = bytearray(
        b"".join(generated(reader, chance) for _ in range(4 if reader == "html" else 1))
    )
    while data and chance.random() < 0.3:
        at = chance.randrange(len(data))
        data[at : at + chance.choice([0, 1, 9, len(data)])] = chance.randbytes(chance.randint(0, 2))
    return bytes(data[:MOST_BYTES])


def try_case(reader, data):
    """Anything but a clear refusal is a fault."""
    with suppress(InputError):
        READERS[reader](data)
