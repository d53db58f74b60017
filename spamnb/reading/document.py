"""The one way to read a message: into its bag of words, and the facts about its sender. No I/O."""

from collections.abc import Sequence
from typing import NamedTuple

from spamnb.errors import printable
from spamnb.reading.message import Message
from spamnb.senders import facts
from spamnb.senders.facts import Facts, facts_of
from spamnb.text.bag import Bag, Run, bags_of
from spamnb.text.tokenizer import Tokenized, tokenize_mails, tokenize_text

_SHOWN_CHARS = 80


class Document(NamedTuple):
    identity: str
    bag: Bag
    is_text: bool = False
    subject: str = ""  # of a text, its opening. Like `sender`, it is short and safe to show.
    sender: str = ""
    facts: Facts | None = None  # of mail


def read(messages: Sequence[Message], *, with_pdfs: bool = True) -> list[Document]:
    """Read a batch, in this process. A batch is far quicker than one message at a time."""
    tokenized = _tokenize(messages, with_pdfs=with_pdfs)
    bags = bags_of([each.runs for each in tokenized])
    documents = []
    for message, tokens, bag in zip(messages, tokenized, bags, strict=True):
        raw = message.content if isinstance(message.content, bytes) else None
        is_text = raw is None
        document = Document(
            message.identity,
            bag.as_one_zone() if is_text else bag,
            is_text,
            subject=_shown(tokens.subject),
            sender=_shown_sender(tokens.sender),
            facts=None if raw is None else facts_of(tokens.fields, tokens.outline, raw),
        )
        documents.append(document)
    return documents


def tokens_of(message: Message) -> list[Run]:
    """Return a message's tokens as words. Its bag holds only their hashes."""
    [tokens] = _tokenize([message])
    return tokens.runs


def _tokenize(messages: Sequence[Message], *, with_pdfs: bool = True) -> list[Tokenized]:
    contents = [message.content for message in messages]
    raws = [content for content in contents if isinstance(content, bytes)]
    mails = iter(tokenize_mails(raws, facts.FIELDS, with_pdfs=with_pdfs))
    return [tokenize_text(each) if isinstance(each, str) else next(mails) for each in contents]


def _shown(text: str) -> str:
    return printable(" ".join(text[: 10 * _SHOWN_CHARS].split())[:_SHOWN_CHARS])


def _shown_sender(text: str) -> str:
    """Shorten a long From in its middle, since its end has the domain."""
    whole = " ".join(text.split())
    half = _SHOWN_CHARS // 2
    return _shown(whole if len(whole) <= _SHOWN_CHARS else f"{whole[: half - 1]}…{whole[-half:]}")
