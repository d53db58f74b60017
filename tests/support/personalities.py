"""Hosted providers, each played by Dovecot behind a proxy that gives the provider's own replies.

The replies are from public bug reports and transcripts. No provider was contacted.
"""

import re

from proxy import Cut


def refuse(link, command, words):
    """Answer a command in the server's place, and in its turn: a NOOP goes there instead."""
    tag = command.split()[0]
    link.answers[tag] = words
    return tag + b" NOOP\r\n"


def uids_in(text, highest=10_000):
    """List the UIDs of a sequence set."""
    found = []
    for part in text.replace(b"*", b"%d" % highest).split(b","):
        low, high = sorted(int(each) for each in (part.split(b":") * 2)[:2])
        found += range(low, high + 1)
    return found


class Personality:
    """Plain Dovecot. A subclass says how a provider differs."""

    capabilities = ""
    junk, trash, sent = "Junk", "Trash", "Sent"
    more_folders = ()
    attributes = {}  # by folder, besides Dovecot's own

    def __init__(self, remote):
        self.provider, self.proxy = remote(capabilities=self.capabilities)
        self.provider.create(self.junk, self.trash, self.sent, *self.more_folders)
        self.proxy.on_command = self.on_command
        self.proxy.on_reply = self._on_reply

    def on_command(self, link, line):
        return line

    def on_reply(self, link, line):
        return line

    def _on_reply(self, link, line):
        listed = re.fullmatch(rb'\* LIST \((.*)\) "/" "?(.*?)"?\r\n', line)
        if listed and (added := self.attributes.get(listed[2].decode())):
            line = line.replace(b"(", b"(%b " % added.encode(), 1)
        return self.on_reply(link, line)


class Yahoo(Personality):
    """Also AOL. Its limit is 1,000 messages a command, where ours is lower to keep tests short."""

    limit = 40
    capabilities = f"ID MOVE NAMESPACE UIDPLUS LITERAL+ XYMHIGHESTMODSEQ MESSAGELIMIT={limit}"
    junk = "Bulk"
    attributes = {"Bulk": "\\Junk"}
    damaged = ()  # the UIDs of messages that it never sends

    def on_command(self, link, line):
        if b"CHANGEDSINCE" in line or b"HIGHESTMODSEQ" in line:
            return refuse(link, line, b"BAD [CLIENTBUG] UID FETCH Command arguments invalid")
        if asked := re.match(rb"\S+ UID (COPY|MOVE|STORE|EXPUNGE) (\S+)", line):
            assert len(uids_in(asked[2])) <= self.limit
        asked = re.match(rb"\S+ UID FETCH (\S+) \(BODY.PEEK\[]", line)
        if asked and set(uids_in(asked[1])) & set(self.damaged):
            return refuse(link, line, b"NO [UNAVAILABLE] UID FETCH Server error")
        return line

    def on_reply(self, link, line):
        if b"[HIGHESTMODSEQ" in line or b"[NOMODSEQ" in line:
            return b""
        if b"[UIDNEXT" in line:
            return line + b"* OK [HIGHESTMODSEQ 7]\r\n"
        if pairs := re.search(rb"\[COPYUID (\d+) (\S+) (\S+)]", line):
            wrong = b",".join(b"%d" % uid for uid in reversed(uids_in(pairs[3])))
            return line.replace(pairs[0], b"[COPYUID %b %b %b]" % (pairs[1], pairs[2], wrong))
        return self._limited(link, line.replace(b'"/" INBOX', b'"/" "Inbox"'))

    def _limited(self, link, line):
        """Hold a FETCH's responses until it ends, and pass on only those of the highest UIDs."""
        held = link.memory.setdefault("held", [])
        if re.match(rb"\* \d+ FETCH \(UID", line):
            held.append(line)
        elif held and not re.match(rb"[A-P]{4}\d+ (OK|NO|BAD) ", line):
            held[-1] += line
        elif held:
            link.memory["held"] = []
            if len(held) > self.limit:
                lowest = re.search(rb"UID (\d+)", held[-self.limit])[1]
                line = line.replace(b" OK ", b" OK [MESSAGELIMIT %d %b] " % (self.limit, lowest))
            return b"".join(held[-self.limit :]) + line
        else:
            return line
        return b""


class Microsoft(Personality):
    """Outlook.com and Microsoft 365, for a Polish owner: no attributes, and a calendar."""

    capabilities = "ID IDLE MOVE NAMESPACE UIDPLUS LITERAL+"
    junk, trash, sent = "Wiadomości-śmieci", "Elementy usunięte", "Elementy wysłane"
    more_folders = ("Calendar", "Contacts")
    throttled = None  # a pattern for the next command that is to be refused
    backoff_seconds = 3
    unconnected_logins = 0  # so many more logins are taken, but give no mailbox

    def on_command(self, link, line):
        if b" LOGIN " in line and self.unconnected_logins:
            self.unconnected_logins -= 1
            link.memory["is_unconnected"] = True
        elif link.memory.get("is_unconnected") and b"CAPABILITY" not in line:
            return refuse(link, line, b"BAD User is authenticated but not connected.")
        elif self.throttled and re.search(self.throttled, line):
            self.throttled = None
            wait = b"Suggested Backoff Time: %d milliseconds" % (1000 * self.backoff_seconds)
            return refuse(link, line, b"BAD Request is throttled. " + wait)
        return line

    def on_reply(self, link, line):
        return line + b"* BYE Connection closed. 14\r\n" if b"is throttled" in line else line


class Gmail(Personality):
    """The keyword Labelled stands for a label."""

    capabilities = "ID IDLE MOVE NAMESPACE UIDPLUS CONDSTORE ENABLE X-GM-EXT-1"
    junk, trash, sent = "[Gmail]/Spam", "[Gmail]/Bin", "[Gmail]/Sent Mail"
    all_mail = "[Gmail]/Tout le courrier"
    more_folders = (all_mail, "[Gmail]/Starred")
    attributes = {junk: "\\Junk", trash: "\\Trash", sent: "\\Sent", all_mail: "\\All"}
    is_over_quota = False  # which shows at the next download, and then at one login
    _EXCEEDED = b"Account exceeded command or bandwidth limits."

    def on_command(self, link, line):
        if self.is_over_quota and b"BODY.PEEK[]" in line:
            link.client.sendall(b"* BYE [OVERQUOTA] %b\r\n" % self._EXCEEDED)
            raise Cut
        if self.is_over_quota and b" LOGIN " in line:
            self.is_over_quota = False
            return refuse(link, line, b"NO [ALERT] %b (Failure)" % self._EXCEEDED)
        return line.replace(b" X-GM-LABELS", b"")

    def on_reply(self, link, line):
        if b"X-GM-LABELS" in link.command and b"FETCH" in line:
            label = rb'"\\Sent"' if b"Labelled" in line else rb'"\\Important"'
            return line.replace(b"FLAGS (", b"X-GM-LABELS (%b) FLAGS (" % label)
        return line


class ICloud(Personality):
    capabilities = "ID IDLE NAMESPACE UIDPLUS CONDSTORE ENABLE"
    trash, sent = "Deleted Messages", "Sent Messages"
    more_folders = ("Notes",)

    def on_command(self, link, line):
        return refuse(link, line, b"BAD Parse Error") if b" UID MOVE " in line else line


class NetEase(Personality):
    """163.com and 126.com. It also gives no UIDNEXT, which the standard allows."""

    capabilities = "ID UIDPLUS LITERAL+"
    junk, trash, sent = "垃圾邮件", "已删除", "已发送"

    def on_command(self, link, line):
        if re.match(rb'\S+ ID \("name"', line):
            link.memory["is_named"] = True
        if re.match(rb"\S+ (SELECT|EXAMINE) ", line) and not link.memory.get("is_named"):
            return refuse(link, line, b"NO SELECT Unsafe Login. Please contact us for help")
        return line

    def on_reply(self, link, line):
        return b"" if b"[UIDNEXT" in line else re.sub(rb" UIDNEXT \d+", b"", line)


class ProtonBridge(Personality):
    capabilities = "ID IDLE MOVE UIDPLUS"
    junk = "Spam"
    more_folders = ("All Mail", "Folders/Bills", "Labels/Urgent")
    attributes = {"Spam": "\\Junk", "Trash": "\\Trash", "Sent": "\\Sent", "All Mail": "\\All"}

    def on_command(self, link, line):
        if re.match(rb'\S+ CREATE "(?!Folders/|Labels/)', line):
            return refuse(link, line, b"NO invalid mailbox name: operation not allowed")
        return line


ALL = (Yahoo, Microsoft, Gmail, ICloud, NetEase, ProtonBridge)
