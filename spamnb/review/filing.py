"""Notice that the owner keeps filing mail in a folder by hand, and offer to sort into it."""

import json
import time
from typing import NamedTuple

from spamnb import tuning
from spamnb.config import Config, label_named
from spamnb.errors import printable
from spamnb.journal import queries
from spamnb.labels import HAM, SPAM, UNSURE
from spamnb.mailbox.roles import Role
from spamnb.model.model import Model
from spamnb.review import journals

_DAYS = 30


class Offer(NamedTuple):
    """A folder that could be sorted into, and the setting that would do it."""

    account: str
    folder: str
    messages: int  # that the owner has moved there lately
    setting: str
    where: str  # in the config

    def in_words(self) -> str:
        """Make the offer. The setting is to follow."""
        return printable(
            f"You moved {self.messages} messages to {self.folder} ({self.account}) in the last"
            f" {_DAYS} days. To have such mail sorted there, put this {self.where}, and restart"
            " the daemon:"
        )


def offers(model: Model, config: Config) -> list[Offer]:
    """List the folders that took enough mail to learn a label from, the busiest first."""
    listed = {each.name for each in config.accounts}
    found = []
    for journal, account in journals.each(model, config):
        if not account:
            continue
        with journal.reading():
            folders = journal.folders()
            filed = queries.filed(journal, time.time() - _DAYS * 86400)
        for key, messages in filed.items():
            folder = folders.get(key)
            if messages < tuning.FEWEST_OF_LABEL or not folder or folder.place.role != Role.KEEP:
                continue
            # The config outranks the journal: it may have been changed since the daemon started.
            named = [*account.labels.values(), *account.folders.get(Role.KEEP, ())]
            if folder.name not in named:
                found.append(_offer(account, folder.name, messages, account.name in listed))
    return sorted(found, key=lambda offer: -offer.messages)


def _offer(account: Config, folder: str, messages: int, is_listed: bool) -> Offer:
    label = printable(folder).casefold()[:80]
    if label in (SPAM, HAM, UNSURE, *account.labels):
        label += " folder"
    labels = {**account.labels, label_named(label): folder}
    pairs = ", ".join(f"{_quoted(label)} = {_quoted(name)}" for label, name in labels.items())
    where = "below the account's name in the config" if is_listed else "at the top of the config"
    if account.labels:
        where += ", in place of its labels"
    return Offer(account.name, folder, messages, f"labels = {{ {pairs} }}", where)


def _quoted(text: str) -> str:
    """Write a string for TOML, whose escapes include JSON's."""
    return json.dumps(text, ensure_ascii=False)
