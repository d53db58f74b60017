"""What a folder is for, going by its special-use attribute or else its name. No I/O."""

import re
import unicodedata
from collections.abc import Iterable
from enum import StrEnum

from spamnb.mailbox import Folder
from spamnb.mailbox.utf7 import decode_name


class Role(StrEnum):
    """What a folder is for, which decides whether it is watched and what its mail teaches."""

    INBOX = "inbox"
    SORT = "sort"  # holds good mail, but unread spam is taken out of it
    JUNK = "junk"
    UNSURE = "unsure"
    LABEL = "label"
    ARCHIVE = "archive"
    KEEP = "keep"
    TRASH = "trash"  # its mail counts as deleted
    # The rest are not watched.
    SENT = "sent"
    DRAFTS = "drafts"
    ALL_MAIL = "all mail"
    SUSPECT = "suspect"  # may be full of spam, going by its name or its mail
    IGNORE = "ignore"


UNWATCHED = (Role.SENT, Role.DRAFTS, Role.ALL_MAIL, Role.SUSPECT, Role.IGNORE)

_NAMES = {
    Role.JUNK: """junk, spam, junk email, junk e-mail, junk mail, junk-e-mail, junk-mail, bulk mail,
        spamverdacht, unerwünscht, indésirables, indésirable, courrier indésirable, pourriel,
        pourriels, correo no deseado, no deseado, posta indesiderata, indesiderata,
        lixo eletrônico, lixo eletrónico, ongewenste e-mail, ongewenst, skräppost, søppelpost,
        uønsket post, uønsket mail, uønsket e-post, roskaposti, wiadomości-śmieci,
        nevyžádaná pošta, levélszemét, gereksiz, istenmeyen, спам, нежелательная почта,
        ανεπιθύμητα, 迷惑メール, 垃圾邮件, 垃圾郵件, 스팸, 스팸함, 정크 메일""",
    Role.TRASH: """trash, bin, deleted, deleted items, deleted messages, papierkorb, gelöscht,
        gelöschte elemente, gelöschte objekte, corbeille, éléments supprimés, papelera,
        elementos eliminados, cestino, posta eliminata, lixeira, lixo, itens excluídos, prullenbak,
        prullenmand, verwijderde items, papperskorg, papperskorgen, papirkurv, roskakori, kosz,
        koš, kuka, çöp kutusu, корзина, удаленные, удалённые, кошик, ゴミ箱, ごみ箱,
        削除済みアイテム, 已删除, 已删除邮件, 垃圾桶, 휴지통""",
    Role.SENT: """
        sent, sent items, sent mail, sent messages, sent-mail, outbox, gesendet,
        gesendete elemente, gesendete objekte, envoyés, éléments envoyés, messages envoyés,
        enviados, enviadas, elementos enviados, itens enviados, posta inviata, inviata, inviati,
        verzonden, verzonden items, skickat, sendt, lähetetyt, wysłane, odeslané, отправленные,
        送信済み, 送信済みメール, 已发送, 已发邮件, 寄件備份, 보낸편지함""",
    Role.DRAFTS: """
        drafts, draft, templates, notes, entwürfe, brouillons, borradores, bozze, rascunhos,
        concepten, utkast, kladder, luonnokset, kopie robocze, robocze, koncepty, черновики, 下書き,
        草稿, 草稿箱, 임시보관함""",
    Role.ARCHIVE: """
        archive, archives, archiv, archivo, archivio, arquivo, archief, arkiv, arkisto,
        archiwum, архив, アーカイブ, 归档, 보관함""",
    Role.ALL_MAIL: """
        all mail, alle nachrichten, tous les messages, tutti i messaggi, todos os e-mails,
        alle e-mail, вся почта, すべてのメール, 所有邮件""",
}
_ROLES = {name.strip(): role for role, names in _NAMES.items() for name in names.split(",")}
_GMAIL = ("[gmail]", "[google mail]")
_USES = {
    "\\junk": Role.JUNK,
    "\\trash": Role.TRASH,
    "\\sent": Role.SENT,
    "\\drafts": Role.DRAFTS,
    "\\archive": Role.ARCHIVE,
    **dict.fromkeys(("\\all", "\\flagged", "\\important"), Role.ALL_MAIL),
}
# Such a name is no proof of spam: "Bulk" is Yahoo's Junk, but elsewhere it may hold newsletters.
_SUSPECT = re.compile(
    r"\b(?:spam(?:s|box|trap|mail|folder|\d+)?|junk(?:ed|box|mail|\d+)?|phish\w*|scams?|quarant[aäi]\w+"
    r"|cuarentena|unwanted|blocked|blacklist\w*|virus(?:es)?|malware|спам|карантин)\b|^bulk$"
)
_DENIAL = re.compile(r"(?:not?|non|kein|nicht|pas|geen|niet|не)(?:\b|_)")  # as in "Not spam"


def folded(levels: Iterable[str]) -> tuple[str, ...]:
    """Reduce the many spellings of a folder's name to one.

    >>> folded([".INBOX.Ind&AOk-sirables"]) == folded(["indésirables"])
    True
    """
    name = unicodedata.normalize("NFC", decode_name("/".join(levels))).casefold()
    parts = [part.strip() for part in re.split(r"[./]", name) if part]
    if len(parts) > 1 and parts[0] == Role.INBOX:
        del parts[0]
    return tuple(parts) or (Role.INBOX,)


def spellings(folder: Folder) -> set[tuple[str, ...]]:
    """Return the folded names by which the config may name a folder: its levels, and as shown."""
    return {folded(folder.levels), folded([folder.name])}


def guess(levels: Iterable[str], use: str | None = None) -> Role:
    """Return a folder's role, by its special-use attribute `use` or else by its name.

    >>> [guess([name]).value for name in ("[Gmail]/Spam", "Trash.2020", "Old_spam", "Not spam")]
    ['junk', 'trash', 'suspect', 'keep']
    """
    if use and use.lower() in _USES:
        return _USES[use.lower()]
    top, *below = folded(levels)
    if top in _GMAIL:  # the rest of Gmail's own folders are views, in any language
        return _ROLES.get(below[0], Role.ALL_MAIL) if below else Role.IGNORE
    role = Role.INBOX if top == Role.INBOX else _ROLES.get(top, Role.KEEP)
    if role in UNWATCHED or (role == Role.JUNK and not below):
        return role
    # "Junk/Not spam" and "Lists/Spam" could hold anything.
    if any(_ROLES.get(part) == Role.JUNK or _is_suspect(part) for part in (top, *below)):
        return Role.SUSPECT
    if role != Role.TRASH and any(_ROLES.get(part) == Role.TRASH for part in below):
        return Role.IGNORE
    return role


def _is_suspect(name: str) -> bool:
    """Say whether one level of a name suggests spam, and does not begin by denying it."""
    return bool(_SUSPECT.search(name.replace("_", " "))) and not _DENIAL.match(name)
