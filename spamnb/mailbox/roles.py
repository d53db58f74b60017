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

# For each language, the names of Junk, Trash, Sent and Drafts. With Junk known but not Trash,
# deleted spam would count as good mail. Outlook's names are here, as it may give no attributes.
_NAMES_BY_LANGUAGE = {
    "English": """junk, spam, junk email, junk e-mail, junk mail, bulk mail;
        trash, bin, deleted, deleted items, deleted messages;
        sent, sent items, sent mail, sent messages, sent-mail, outbox;
        drafts, draft, templates, notes""",
    "Chinese": """垃圾邮件, 垃圾郵件;
        已删除, 已删除邮件, 已删除的邮件, 垃圾桶, 废纸篓, 刪除的郵件, 已刪除郵件, 已刪除的郵件;
        已发送, 已发送邮件, 已发邮件, 寄件備份, 已傳送郵件, 发件箱, 寄件匣; 草稿, 草稿箱""",
    "Czech": """nevyžádaná pošta; koš, odstraněná pošta, odstraněné položky;
        odeslané, odeslaná pošta; koncepty""",
    "Danish": """uønsket post, uønsket mail, uønsket e-mail; papirkurv, slettet post;
        sendt, sendt post; kladder""",
    "Dutch": """ongewenste e-mail, ongewenst; prullenbak, prullenmand, verwijderde items;
        verzonden, verzonden items, verzonden berichten; concepten""",
    "Finnish": """roskaposti; roskakori, poistetut, poistetut kohteet;
        lähetetyt, lähetetyt viestit, lähetetyt kohteet; luonnokset""",
    "French": """indésirables, indésirable, courrier indésirable, pourriel, pourriels;
        corbeille, éléments supprimés; envoyés, éléments envoyés, messages envoyés; brouillons""",
    "German": """junk-e-mail, junk-mail, spamverdacht, unerwünscht;
        papierkorb, gelöscht, gelöschte elemente, gelöschte objekte;
        gesendet, gesendete elemente, gesendete objekte; entwürfe""",
    "Greek": """ανεπιθύμητα, ανεπιθύμητη αλληλογραφία;
        διαγραμμένα, διαγραμμένα στοιχεία, κάδος απορριμμάτων, απορρίμματα;
        απεσταλμένα, απεσταλμένα στοιχεία; πρόχειρα""",
    "Hungarian": """levélszemét; kuka, törölt elemek;
        elküldött, elküldött elemek, elküldött levelek, elküldött üzenetek; piszkozatok""",
    "Italian": """posta indesiderata, indesiderata; cestino, posta eliminata, elementi eliminati;
        posta inviata, inviata, inviati, elementi inviati; bozze""",
    "Japanese": """迷惑メール; ゴミ箱, ごみ箱, 削除済みアイテム;
        送信済み, 送信済みメール, 送信済みアイテム, 送信済みトレイ; 下書き""",
    "Korean": """스팸, 스팸함, 정크 메일; 휴지통, 지운 편지함, 지운편지함;
        보낸편지함, 보낸 편지함, 보낸메일함; 임시보관함, 임시 보관함""",
    "Norwegian": """søppelpost, uønsket e-post; papirkurv, slettede elementer;
        sendt, sendte elementer; utkast, kladd""",
    "Polish": """wiadomości-śmieci; kosz, elementy usunięte; wysłane, elementy wysłane;
        robocze, kopie robocze, wersje robocze""",
    "Portuguese": """lixo eletrônico, lixo eletrónico, e-mail de lixo;
        lixeira, lixo, itens excluídos, itens eliminados; enviados, enviadas, itens enviados;
        rascunhos""",
    "Russian": """спам, нежелательная почта; корзина, удаленные, удалённые; отправленные;
        черновики""",
    "Spanish": """correo no deseado, no deseado; papelera, elementos eliminados;
        enviados, elementos enviados; borradores""",
    "Swedish": """skräppost; papperskorg, papperskorgen, borttaget, borttagna objekt;
        skickat, skickade objekt, skickade meddelanden; utkast""",
    "Turkish": """gereksiz, gereksiz e-posta, önemsiz e-posta, istenmeyen, İstenmeyen;
        çöp kutusu, silinmiş öğeler; gönderilmiş öğeler, gönderilenler, gönderilmiş postalar;
        taslaklar""",
    "Ukrainian": "спам, небажана пошта; кошик, видалені; надіслані; чернетки",
}
_OTHER_NAMES = {
    Role.ARCHIVE: """
        archive, archives, archiv, archivo, archivio, arquivo, archief, arkiv, arkisto,
        archiwum, архив, アーカイブ, 归档, 보관함""",
    Role.ALL_MAIL: """
        all mail, alle nachrichten, tous les messages, tutti i messaggi, todos os e-mails,
        alle e-mail, вся почта, すべてのメール, 所有邮件""",
}


def _roles_by_name() -> dict[str, Role]:
    listed = list(_OTHER_NAMES.items())
    for row in _NAMES_BY_LANGUAGE.values():
        listed += zip((Role.JUNK, Role.TRASH, Role.SENT, Role.DRAFTS), row.split(";"), strict=True)
    return {name.strip().casefold(): role for role, names in listed for name in names.split(",")}


_ROLES = _roles_by_name()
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
