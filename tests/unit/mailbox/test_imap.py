"""The quirks of providers' folders."""

import pytest
from imapclient.response_parser import parse_fetch_response

from spamnb.mailbox import Folder, roles
from spamnb.mailbox.imap import replies, tree


def test_exchanges_calendar_is_no_mail_and_yahoos_bulk_is_junk():
    found = {name: Folder(name, name, (name,)) for name in ("Calendar", "Contacts", "Bulk")}
    assert [f.use for f in tree._without_quirks(found, "imap.mail.yahoo.com")] == ["\\junk"]


OUTLOOKS_NAMES = """
Wiadomości-śmieci, Elementy usunięte, Elementy wysłane
Nevyžádaná pošta, Odstraněná pošta, Odeslaná pošta
Levélszemét, Törölt elemek, Elküldött elemek
Skräppost, Borttagna objekt, Skickade objekt
Uønsket mail, Slettet post, Sendt post
Søppelpost, Slettede elementer, Sendte elementer
Roskaposti, Poistetut, Lähetetyt
İstenmeyen, Silinmiş Öğeler, Gönderilmiş Öğeler
Ανεπιθύμητη αλληλογραφία, Διαγραμμένα, Απεσταλμένα
Lixo Eletrónico, Itens Eliminados, Itens Enviados
迷惑メール, 削除済みアイテム, 送信済みアイテム
垃圾邮件, 已删除邮件, 已发送邮件
垃圾郵件, 刪除的郵件, 寄件備份
정크 메일, 지운 편지함, 보낸 편지함
"""


@pytest.mark.parametrize("names", OUTLOOKS_NAMES.strip().splitlines())
def test_a_language_whose_junk_is_known_has_its_trash_and_sent(names):
    assert [roles.guess([name]) for name in names.split(", ")] == ["junk", "trash", "sent"]


HEADER = b'BODY[HEADER.FIELDS ("FROM" TO)] {4}'


@pytest.mark.parametrize(
    "lines",
    [
        [b"1 (UID 5 FLAGS ())"],
        [b"1 (FLAGS (\\Seen $Junk) MODSEQ (12) UID 5)"],
        [
            (
                b'1 (UID 5 INTERNALDATE "09-Apr-2016 12:02:06 -0230" RFC822.SIZE 0 ' + HEADER,
                b"a: b",
            ),
            b")",
        ],
        [(b'1 (UID 5 INTERNALDATE " 9-Apr-2016 12:02:06 +0000" BODY[] {2}', b"()"), b")"],
        [(b"1 (BODY[] {2}", b"hi"), b" UID 5)"],
        [b'1 (UID 5 INTERNALDATE "99-Foo-2016 12:02:06 +0000" BODY[] NIL)'],
    ],
)
def test_a_fetch_is_read_as_imapclient_reads_it(lines):
    def wanted(said):
        return {k: v for k, v in said.items() if k not in (b"SEQ", b"MODSEQ") and v is not None}

    [theirs] = parse_fetch_response(lines, False, False).values()
    assert wanted(replies.fetched(replies.Reply(True, "", {"FETCH": lines}))[5]) == wanted(theirs)
