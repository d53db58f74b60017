"""The quirks of providers' folders."""

import pytest

from spamnb.mailbox import Folder, roles
from spamnb.mailbox.imap import tree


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
