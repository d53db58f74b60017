"""The policy, as stories in an owner's words: what happened, where the mail is, what was taught."""

import re

import pytest
from helpers import teach
from letters import ANN, letter, mail
from synthetic import message

from spamnb.errors import StoreError
from spamnb.mailbox import Arrival, Flag, MailboxError

SPAM, HAM = message("spam", 500), message("ham", 500)
MAIL = {
    "spam": SPAM,
    "good mail": HAM,
    "spam that my filter marked": b"X-Spamnb: spam; probability=0.9990\n" + SPAM,
    "mail that my filter passed": b"X-Spamnb: ham; probability=0.0010\n" + HAM,
    "spam that Exim flagged": b"X-Spam-Flag: YES\n" + SPAM,
}

# Each story runs twice: with the daemon running, and with it started only after each full stop.
STORIES = """
spam arrives.                                                    | Junk        | nothing
good mail arrives.                                               | INBOX       | nothing
spam arrives. a week passes.                                     | Junk        | weak spam
spam arrives. 6 days pass.                                       | Junk        | nothing
spam arrives already read.                                       | INBOX       | nothing

good mail arrives. I drag it to Junk.                            | Junk        | firm spam
good mail arrives. I copy it to Junk.                            | INBOX Junk  | firm spam
good mail arrives. mbsync moves it to Junk.                      | Junk        | firm spam
good mail arrives. I drag it to Junk. I drag it to INBOX.        | INBOX       | firm ham
spam arrives. I drag it to INBOX.                                | INBOX       | firm ham
spam arrives. I drag it to Work.                                 | Work        | firm ham
spam arrives. mbsync moves it to INBOX.                          | INBOX       | firm ham
spam arrives. I copy it to INBOX. it is deleted from Junk.       | INBOX       | firm ham
spam arrives. I drag it to Trash. I drag it to INBOX.            | INBOX       | firm ham
spam arrives. I drag it to Trash. a week passes.                 | Trash       | nothing
spam arrives. I undo the move. a week passes.                    | INBOX       | nothing
spam arrives. I drag it to INBOX. it arrives again.              | INBOX INBOX | firm ham

spam arrives. it arrives again. a minute passes.                 | Junk Junk   | nothing
spam arrives. it is deleted from Junk. it arrives again.         | Junk        | nothing
good mail arrives. I drag it to Junk. it is deleted from Junk. it arrives again. | Junk | firm spam
spam arrives. mbsync copies it to INBOX. a day passes. it is deleted from Junk. | INBOX | nothing
spam arrives. it is deleted from Junk. a day passes. mbsync brings it to INBOX. | INBOX | nothing
good mail arrives. I drag it to Work, mbsync copies it to Junk.  | Junk Work   | nothing
spam arrives. I drag it to INBOX, it arrives again.              | INBOX INBOX | firm ham
spam arrives. a rule files it in Work. a day passes. it is deleted from Junk. | Work | nothing

good mail arrives. I read it. a week passes.                     | INBOX       | weak ham
good mail arrives. I read it. 6 days pass.                       | INBOX       | nothing
good mail arrives. a week passes.                                | INBOX       | nothing
good mail arrives. I answer it.                                  | INBOX       | weak ham
inference is off. good mail arrives. I answer it. a week passes. | INBOX       | nothing
good mail arrives. I drag it to Archive.                         | Archive     | weak ham
spam arrives already read. a week passes.                        | INBOX       | nothing
spam arrives already read. a week passes. I answer it.           | INBOX       | weak ham

a rule files spam in Archive. a week passes.                     | Archive     | nothing
a rule files good mail in Archive. I read it.                    | Archive     | weak ham
a rule files spam in Work. it arrives again.                     | Junk Work   | nothing
a rule files spam in Junk.                                       | Junk        | nothing
a rule files spam in Junk. a week passes.                        | Junk        | weak spam
a rule files spam that my filter marked in Junk.                 | Junk        | nothing
a rule files mail that my filter passed in Junk.                 | Junk        | nothing
a rule files mail that my filter passed in Junk. a week passes.  | Junk        | weak spam
a rule files spam that Exim flagged in Junk, I read it.          | Junk        | nothing
a rule files good mail in Junk. I drag it to INBOX.              | INBOX       | firm ham
good mail arrives. a rule files it in Junk. a day passes. a week passes. | INBOX Junk | nothing

good mail arrives. I tag it Junk.                                | INBOX       | weak spam
good mail arrives. I tag it Junk. I read it. a week passes.      | INBOX       | weak spam
good mail arrives tagged Junk. I answer it. a week passes.       | INBOX       | nothing
spam arrives. I tag it NotJunk. a week passes.                   | Junk        | weak ham

I make a backup of my unread spam. I restore the backup.         | INBOX       | nothing
I make a backup of my unread spam. I restore it in place.        | INBOX       | nothing
a rule files good mail in Junk. I make a backup. I drag it to INBOX. I restore it in place. | Junk | firm ham
spam arrives already read. I make a backup. I drag it to Junk. I restore it in place. | INBOX | firm spam
a rule files spam in Work. I rename Work to Archive/Work.        | Archive/Work | nothing
a rule files spam in Archive. I read it.                         | Archive     | nothing
spam arrives. I rename Junk to Old. I read it. a week passes.    | Old         | nothing
spam arrives. a week passes. I rename Junk to Archive/2025, I copy the mailbox. | Archive/2025 | weak spam

the clock falls 30 days, spam arrives. the clock is put right.   | Junk        | nothing
the clock falls 30 days, spam arrives. the clock is put right. a week passes. | Junk | weak spam
spam arrives. 6 days pass, the clock gains a day. the clock is put right. I drag it to INBOX. | INBOX | firm ham
the clock gains a day, good mail arrives. I drag it to Junk. the clock is put right. I drag it to INBOX. | INBOX | firm ham
"""  # noqa: E501


class Teller:
    def __init__(self, world):
        self.world, self.raw, self.error = world, None, 0

    def tell(self, clause):
        for pattern, act in self.phrases().items():
            if found := re.fullmatch(pattern, clause):
                return act(*found.groups())
        raise AssertionError(f"no such phrase: {clause}")

    def phrases(self):
        world, synced = self.world, {"arrival": Arrival.SYNCED, "keeps_date": False}
        return {
            r"(.+) arrives(?: again)?": lambda mail: self.put(mail),
            r"(.+) arrives already read": lambda mail: self.put(mail, "INBOX", Flag.SEEN),
            r"(.+) arrives tagged Junk": lambda mail: self.put(mail, "INBOX", Flag.JUNK),
            r"a rule files (.+) in (\w+)": self.put,
            r"I drag it to (\w+)": lambda to: world.drag(self.raw, to),
            r"I copy it to (\w+)": lambda to: world.copy(self.raw, to),
            r"mbsync moves it to (\w+)": lambda to: world.drag(self.raw, to, **synced),
            r"mbsync copies it to (\w+)": lambda to: world.copy(self.raw, to, **synced),
            r"mbsync brings it to (\w+)": lambda to: self.put("it", to, arrival=Arrival.SYNCED),
            r"it is deleted from (\w+)": lambda folder: world.delete(self.raw, folder),
            r"I read it": lambda: world.flag(self.raw, Flag.SEEN),
            r"I answer it": lambda: world.flag(self.raw, Flag.SEEN | Flag.ANSWERED),
            r"I tag it Junk": lambda: world.flag(self.raw, Flag.JUNK),
            r"I tag it NotJunk": lambda: world.flag(self.raw, Flag.NOT_JUNK),
            r"I undo the move": lambda: world.undo_move(self.raw),
            r"inference is off": lambda: world.configure(infer=False),
            r"a minute passes": lambda: world.pass_time(60),
            r"a day passes": lambda: world.pass_time(86400),
            r"6 days pass": lambda: world.pass_time(6 * 86400),
            r"a week passes": lambda: world.pass_time(7 * 86400),
            r"I make a backup of my unread spam": self.back_up_spam,
            r"I restore the backup": lambda: world.restore(self.backup),
            r"I make a backup": lambda: setattr(self, "backup", world.backup()),
            r"I restore it in place": lambda: world.restore(self.backup, in_place=True),
            r"I copy the mailbox": lambda: world.restore(world.backup()),
            r"I rename (\w+) to (\S+)": self.rename,
            r"the clock falls 30 days": lambda: self.set_clock(-30 * 86400),
            r"the clock gains a day": lambda: self.set_clock(86400),
            r"the clock is put right": lambda: self.set_clock(0),
        }

    def put(self, mail, *where, **how):
        self.raw = self.raw if mail == "it" else MAIL[mail]
        self.world.put(self.raw, *where, **how)

    def back_up_spam(self):
        self.put("spam")
        self.backup = self.world.backup()

    def rename(self, old, new):
        self.world.box.replace_folder(new, self.world.box.mail.pop(old))

    def set_clock(self, error):
        self.world.wall += error - self.error
        self.error = error


def settle(world, is_running):
    if not is_running:
        world.start()
    world.pass_time(1)
    if not is_running:
        world.stop()


@pytest.mark.parametrize("is_running", [True, False], ids=["running", "stopped"])
@pytest.mark.parametrize("row", [" ".join(line.split()) for line in STORIES.splitlines() if line])
def test_story(world, row, is_running):
    story, where, lesson = row.split(" | ")
    teller = Teller(world)
    if not is_running:
        world.stop()
    for sentence in story.rstrip(".").split(". "):
        for clause in sentence.split(", "):
            teller.tell(clause)
        settle(world, is_running)
    assert (world.where(teller.raw), world.lesson(teller.raw) or "nothing") == (
        where.split(),
        lesson,
    )


@pytest.mark.parametrize("is_running", [True, False], ids=["running", "stopped"])
@pytest.mark.parametrize(("count", "lesson"), [(19, "firm ham"), (30, None)])
def test_dozens_leaving_junk_at_once_are_a_restore(world, is_running, count, lesson):
    spam = [message("spam", 500 + n) for n in range(count)]
    for raw in spam:
        world.put(raw)
    world.step()
    if not is_running:
        world.stop()
    for raw in spam:
        world.drag(raw, "INBOX")
        world.pass_time(0.01)
    settle(world, is_running)
    assert {(*world.where(raw), world.lesson(raw)) for raw in spam} == {("INBOX", lesson)}
    world.flag(spam[0], Flag.SEEN)
    settle(world, is_running)
    assert world.lesson(spam[0]) == (lesson or "weak ham")


def test_a_hundred_dragged_to_junk_at_once_are_labels_in_bulk(world):
    spam = [message("spam", 500 + n) for n in range(100)]
    teach(world.model, "ham", spam[:5])  # the drag is the later word
    for raw in spam:
        world.put(raw, flags=Flag.SEEN)
    world.step()
    for raw in spam:
        world.drag(raw, "Junk")
    world.step()
    assert set(map(world.lesson, spam)) == {"weak spam"}


def test_a_client_that_appends_without_the_date_teaches_only_if_both_halves_are_seen(world):
    seen, unseen = SPAM, message("spam", 501)
    world.put(seen)
    world.put(unseen)
    world.step()
    world.copy(seen, "INBOX", keeps_date=False)
    world.pass_time(30)
    world.delete(seen, "Junk")
    world.pass_time(1)
    world.stop()
    world.drag(unseen, "INBOX", keeps_date=False)
    world.start()
    assert (world.lesson(seen), world.lesson(unseen)) == ("firm ham", None)
    assert world.where(seen) == world.where(unseen) == ["INBOX"]


def test_a_jump_ahead_under_a_running_daemon_shortens_no_wait(world):
    world.put(SPAM)
    world.step()
    world.wall += 30 * 86400
    world.pass_time(6 * 86400)
    assert world.lesson(SPAM) is None
    world.pass_time(86400)
    assert world.lesson(SPAM) == "weak spam"


@pytest.mark.parametrize("is_running", [True, False], ids=["running", "stopped"])
@pytest.mark.parametrize("was_trained", [False, True])
def test_mail_that_a_rule_files_is_no_crowd_beside_a_drag(world, is_running, was_trained):
    if was_trained:
        teach(world.model, "ham", [HAM])
    world.put(HAM)
    world.step()
    if not is_running:
        world.stop()
    for number in range(150):
        world.put(message("spam", 500 + number), "Junk")
    world.drag(HAM, "Junk")
    settle(world, is_running)
    assert world.lesson(HAM) == "firm spam" and world.lesson(SPAM) is None


@pytest.mark.parametrize("folder", ["INBOX", "Archive"])
def test_a_correspondents_kept_mail_is_ham_whatever_its_words(world, folder):
    world.box.create(("Sent",))
    world.put(letter(ANN), "Sent", Flag.SEEN)
    hers, strangers = mail(ANN), mail("x@y.example", number=501)
    for raw in (hers, strangers):
        world.put(raw, folder, Flag.SEEN)
    world.pass_time(8 * 86400)
    world.model.refit()
    assert (world.lesson(hers), world.lesson(strangers)) == ("weak ham", None)
    assert world.model.doubted() == []


def test_a_lesson_that_keeps_failing_holds_up_no_mail(world, monkeypatch):
    world.put(HAM)
    world.step()
    world.stop()
    world.drag(HAM, "Junk")
    world.put(SPAM)

    def fail(lessons):
        raise StoreError("damaged")

    monkeypatch.setattr(world.model, "teach", fail)
    world.start()
    world.wall, world.steady = world.wall + 2, world.steady + 2
    world.tick()
    assert world.where(SPAM) == ["Junk"] and world.lesson(HAM) is None


def test_a_folder_that_keeps_failing_holds_up_no_lesson(world):
    world.put(SPAM)
    world.step()
    world.drag(SPAM, "INBOX")
    world.step()
    world.box.is_reachable = False
    world.wall, world.steady = world.wall + 2, world.steady + 2
    with pytest.raises(MailboxError):
        world.step()
    world.tick()
    assert world.lesson(SPAM) == "firm ham"
