"""What a folder is for, going by its name. No I/O."""

import re
import unicodedata

from spamnb.delivery.maildir import decode_name

INBOX, JUNK, UNSURE, ARCHIVE, KEEP, LABEL = "inbox", "junk", "unsure", "archive", "keep", "label"
TRASH, SENT, DRAFTS, ALL_MAIL, IGNORE = "trash", "sent", "drafts", "all mail", "ignore"
UNWATCHED = (TRASH, SENT, DRAFTS, ALL_MAIL, IGNORE)

_NAMES = {
    JUNK: """junk, spam, junk email, junk e-mail, junk mail, junk-e-mail, junk-mail, bulk mail,
        spamverdacht, unerwünscht, indésirables, indésirable, courrier indésirable, pourriel,
        pourriels, correo no deseado, no deseado, posta indesiderata, indesiderata,
        lixo eletrônico, lixo eletrónico, ongewenste e-mail, ongewenst, skräppost, søppelpost,
        uønsket post, uønsket mail, uønsket e-post, roskaposti, wiadomości-śmieci,
        nevyžádaná pošta, levélszemét, gereksiz, istenmeyen, спам, нежелательная почта,
        ανεπιθύμητα, 迷惑メール, 垃圾邮件, 垃圾郵件, 스팸, 스팸함, 정크 메일""",
    TRASH: """trash, bin, deleted, deleted items, deleted messages, papierkorb, gelöscht,
        gelöschte elemente, gelöschte objekte, corbeille, éléments supprimés, papelera,
        elementos eliminados, cestino, posta eliminata, lixeira, lixo, itens excluídos, prullenbak,
        prullenmand, verwijderde items, papperskorg, papperskorgen, papirkurv, roskakori, kosz,
        koš, kuka, çöp kutusu, корзина, удаленные, удалённые, кошик, ゴミ箱, ごみ箱,
        削除済みアイテム, 已删除, 已删除邮件, 垃圾桶, 휴지통""",
    SENT: """sent, sent items, sent mail, sent messages, sent-mail, outbox, gesendet,
        gesendete elemente, gesendete objekte, envoyés, éléments envoyés, messages envoyés,
        enviados, enviadas, elementos enviados, itens enviados, posta inviata, inviata, inviati,
        verzonden, verzonden items, skickat, sendt, lähetetyt, wysłane, odeslané, отправленные,
        送信済み, 送信済みメール, 已发送, 已发邮件, 寄件備份, 보낸편지함""",
    DRAFTS: """drafts, draft, templates, notes, entwürfe, brouillons, borradores, bozze, rascunhos,
        concepten, utkast, kladder, luonnokset, kopie robocze, robocze, koncepty, черновики, 下書き,
        草稿, 草稿箱, 임시보관함""",
    ARCHIVE: """archive, archives, archiv, archivo, archivio, arquivo, archief, arkiv, arkisto,
        archiwum, архив, アーカイブ, 归档, 보관함""",
    ALL_MAIL: """all mail, alle nachrichten, tous les messages, tutti i messaggi, todos os e-mails,
        alle e-mail, вся почта, すべてのメール, 所有邮件""",
}
_ROLES = {name.strip(): role for role, names in _NAMES.items() for name in names.split(",")}
_GMAIL = ("[gmail]", "[google mail]")


def levels(name: str) -> tuple[str, ...]:
    """Reduce the many spellings of a folder's name to one.

    >>> levels(".INBOX.Ind&AOk-sirables") == levels("indésirables")
    True
    """
    folded = unicodedata.normalize("NFC", decode_name(name)).casefold()
    parts = [part.strip() for part in re.split(r"[./]", folded) if part]
    return tuple(parts[1:] if parts[1:] and parts[0] == INBOX else parts)


def guess(name: str) -> str:
    """
    >>> [guess(name) for name in ("[Gmail]/Spam", "Trash.2020", "Lists.spam")]
    ['junk', 'trash', 'ignore']
    """
    top, *below = levels(name) or (INBOX,)
    if top in _GMAIL:  # the rest of Gmail's own folders are views, in any language
        role = _ROLES.get(below[0], ALL_MAIL) if below else IGNORE
    else:
        role = INBOX if top == INBOX else _ROLES.get(top, KEEP)
        # "Junk/Not spam" and "Lists/Spam" could hold anything.
        is_doubtful = role == JUNK or any(_ROLES.get(part) in (JUNK, TRASH) for part in below)
        if below and is_doubtful and role != TRASH:
            role = IGNORE
    return role
