"""Carry out the policy for a batch of messages: observe, score, move.

Each step is a short transaction, and the mailbox and the model are used only between them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from spamnb.daemon import policy
from spamnb.daemon.logbook import Voice
from spamnb.daemon.policy import Context
from spamnb.errors import NoModel
from spamnb.journal.cache import MessageCache
from spamnb.journal.downloads import cache_for
from spamnb.journal.journal import Journal
from spamnb.journal.records import UNREADY, Copy, Decision, Move, NoteMove, Record, State, Teach
from spamnb.journal.rows import KEPT, MOVED, Event, Queued, Sighting, verdict_event
from spamnb.labels import HAM, PERSON, SPAM
from spamnb.mailbox import Key, Mailbox, NoSuchFolder
from spamnb.mailbox.planning import Plan
from spamnb.model.model import Model
from spamnb.model.score.verdict import BY_SENDER, Judgement
from spamnb.reading.document import Document


class Round(NamedTuple):
    """What holds for all the batches of one look at the mailbox."""

    plan: Plan
    moment: Context
    leaving: Collection[tuple[str, Key]] = ()  # copies that have gone, but are still in the journal
    scores: bool = True  # false while the model has yet to learn what we are finding
    learns: bool = True  # false for the older part of a very large folder


class Work(NamedTuple):
    """What the policy wants done, outside any transaction."""

    to_score: list[str]
    moves: dict[str, Move]
    has_lessons: bool


class Sorter:
    def __init__(self, mailbox: Mailbox, journal: Journal, model: Model, voice: Voice) -> None:
        self._mailbox = mailbox
        self._journal = journal
        self._model = model
        self._voice = voice
        self.may_have_broken_off = mailbox.is_remote  # a move, in this run or the last

    def observe(
        self,
        round_: Round,
        identities: Iterable[str] = (),
        *,
        new: Sequence[Sighting] = (),
        reflagged: Sequence[Sighting] = (),
        gone: Sequence[Sighting] = (),
    ) -> Work:
        """Record what changed, and ask the policy about those messages and about `identities`."""
        changed = (seen.identity for seen in (*new, *reflagged, *gone) if seen.identity)
        identities = list(dict.fromkeys([*changed, *identities]))
        fresh = {(seen.folder, seen.key) for seen in new}
        with self._journal.transaction():
            self._journal.remove_copies((seen.folder, seen.key) for seen in gone)
            self._journal.add_copies([*new, *reflagged])
            records = self._journal.records(identities)
            copies = self._copies(round_, identities)
            decisions = []
            for identity, record in records.items():
                own = [
                    c._replace(is_new=True) if (c.folder, c.key) in fresh else c
                    for c in copies[identity]
                ]
                decisions.append(policy.observe(record, own, round_.moment))
            work, events = self._record(round_, records, decisions)
        self._voice.announce(events)
        return work

    def score(self, round_: Round, identities: Sequence[str], cache: MessageCache) -> Work | None:
        """Return None if the model is not the one that the journal knows."""
        with self._journal.reading():
            copies = self._copies(round_, identities)
            known_model = self._journal.get("model")
        documents = cache.documents(copies)
        try:
            judged = dict(zip(documents, self._model.judge(list(documents.values())), strict=True))
        except NoModel:
            judged = {}
        is_ready = bool(judged) and all(judgement.ready for judgement in judged.values())
        if documents and not is_ready and known_model and known_model != self._model.name():
            return None
        verdicts = {identity: _verdict(judged.get(identity)) for identity in documents}
        vouched = self._taught_otherwise(verdicts, round_.plan)
        with self._journal.transaction(
            is_durable=any(map(round_.plan.targets.get, verdicts.values()))
        ):
            self._journal.add_copies(cache.corrections)
            wanted = list(identities) if cache.corrections else list(documents)
            records = self._journal.records(wanted)
            copies = self._copies(round_, wanted)
            decisions = []
            for identity, record in records.items():
                if identity not in documents or record.state != State.UNSCORED:
                    decisions.append(policy.observe(record, copies[identity], round_.moment))
                    continue
                record = _described(record, documents[identity], judged.get(identity))
                record = record._replace(pinned=record.pinned or identity in vouched)
                verdict = verdicts[identity]
                targets = round_.plan.targets
                decisions.append(
                    policy.judged(record, copies[identity], verdict, targets, round_.moment)
                )
            work = self._record(round_, records, decisions)[0]
            kept = [
                (record, own[0].folder)
                for record, _ in decisions
                if record.identity in documents and record.identity not in work.moves
                if (own := [copy for copy in copies[record.identity] if copy.place.is_source])
            ]
            now = round_.moment.now
            name_of = round_.plan.name_of
            self._journal.add_events(verdict_event(now, KEPT, name_of(f), r) for r, f in kept)
        for record, _ in kept:
            if record.remarks:
                self._voice.remark(record)
        return work

    def move(self, round_: Round, moves: Mapping[str, Move]) -> None:
        """The intentions are durable already, so a restart knows our moves from the owner's."""
        routes: dict[tuple[str, str], dict[Key, str]] = defaultdict(dict)
        for identity, move in moves.items():
            if (to := round_.plan.destinations.get(move.to)) is not None:
                for copy in move.copies:
                    routes[copy.folder, to][copy.key] = identity
        for (folder, to), identities in routes.items():
            self.finish_moves(round_)
            self.may_have_broken_off = self._mailbox.is_remote
            moved = self._mailbox.move(folder, list(identities), to)
            self._note_moves(round_, folder, moved, to)
            self.may_have_broken_off = False
            if stuck := {identities[key] for key in identities.keys() - moved}:
                self._recheck({identity: moves[identity].copies for identity in stuck})
        if aimless := [
            k for k, move in moves.items() if move.to not in round_.plan.targets.values()
        ]:
            with self._journal.transaction():
                records = self._journal.records(aimless).values()
                self._journal.save(policy.abandoned(record, round_.moment) for record in records)
        if any(move.to in round_.plan.missing for move in moves.values()):
            raise NoSuchFolder("a folder to move mail to is missing")

    def finish_moves(self, round_: Round) -> None:
        """Complete any move that broke off, so that the policy never sees half of one of ours."""
        if not self.may_have_broken_off:
            return
        routes: dict[tuple[str, str], list[Key]] = defaultdict(list)
        with self._journal.reading():
            moving = self._journal.in_state(State.MOVING)
            records = self._journal.records(moving)
            copies = self._copies(round_, moving)
        for identity, record in records.items():
            if record.moving_to and (to := round_.plan.destinations.get(record.moving_to)):
                for copy in (copy for copy in copies[identity] if copy.place.is_source):
                    routes[copy.folder, to].append(copy.key)
        for (folder, to), keys in routes.items():
            self._note_moves(round_, folder, self._mailbox.finish_moves(folder, keys, to), to)
        self.may_have_broken_off = False

    def _copies(self, round_: Round, identities: Sequence[str]) -> dict[str, list[Copy]]:
        copies = self._journal.copies(identities, round_.plan.watched)
        if not round_.leaving:
            return copies
        return {
            identity: [copy for copy in own if (copy.folder, copy.key) not in round_.leaving]
            for identity, own in copies.items()
        }

    def _record(
        self, round_: Round, before: Mapping[str, Record], decisions: list[Decision]
    ) -> tuple[Work, list[Event]]:
        to_score = []
        moves = {}
        lessons = []
        events = []
        for record, actions in decisions:
            for action in actions:
                if isinstance(action, Move):
                    moves[record.identity] = action
                elif isinstance(action, NoteMove):
                    events.append(_move_event(round_, record, action.to.folder))
                elif isinstance(action, Teach):
                    lessons.append(_queued(round_, record, action))
                else:
                    to_score.append(record.identity)
        self._journal.save(d.record for d in decisions if d.record != before[d.record.identity])
        self._journal.queue(lessons if round_.learns else [])
        self._journal.add_events(events)
        return Work(to_score, moves, bool(lessons)), events

    def _note_moves(
        self, round_: Round, folder: str, moved: Mapping[Key, Key | None], to: str
    ) -> None:
        with self._journal.transaction():
            identities = relocate(self._journal, folder, moved, to)
            records = self._journal.records(identities)
            copies = self._copies(round_, identities)
            ours = [record for record in records.values() if record.state == State.MOVING]
            self._journal.save(policy.moved(r, copies[r.identity], round_.moment) for r in ours)
            self._journal.add_events(events := [_move_event(round_, r, to) for r in ours])
        self._voice.announce(events)

    def _taught_otherwise(self, verdicts: Mapping[str, str], plan: Plan) -> set[str]:
        """Mail that a person has taught as good is never moved against that label."""
        entries = self._model.entries([key for key in verdicts if verdicts[key] in plan.targets])
        return {
            identity
            for identity, entry in entries.items()
            if entry.source == PERSON
            and entry.label not in (None, SPAM, verdicts[identity])
            and not entry.doubted
        }

    def _recheck(self, copies: Mapping[str, Sequence[Copy]]) -> None:
        """A copy that would not move has vanished, or is not the message that we took it for."""
        cache = cache_for(self._mailbox, self._journal)
        cache.documents(copies)
        with self._journal.transaction():
            self._journal.add_copies(cache.corrections)


def relocate(journal: Journal, folder: str, moved: Mapping[Key, Key | None], to: str) -> list[str]:
    """Make the journal follow a move, and return the messages that were moved."""
    found = {key: seen for key in moved if (seen := journal.sighting(folder, key))}
    journal.remove_copies((folder, key) for key in found)
    journal.add_copies(
        seen._replace(folder=to, key=new) for key, seen in found.items() if (new := moved[key])
    )
    return list(dict.fromkeys(seen.identity for seen in found.values() if seen.identity))


def _verdict(judgement: Judgement | None) -> str:
    """A model that knows no ham would sort all the good mail into its other labels."""
    if not judgement:
        return UNREADY
    is_sure = judgement.verdict == SPAM or (
        judgement.verdict == HAM and judgement.reason in BY_SENDER
    )
    return (
        judgement.verdict if is_sure or (judgement.ready and HAM in judgement.chances) else UNREADY
    )


def _described(record: Record, document: Document, judgement: Judgement | None) -> Record:
    record = record._replace(subject=document.subject, sender=document.sender)
    if not judgement:
        return record._replace(probability=None)
    return record._replace(
        probability=judgement.probability if judgement.chances else None,
        reason=str(judgement.reason),
        remarks="; ".join(judgement.of_the_sender()),
    )


def _move_event(round_: Round, record: Record, folder: str) -> Event:
    assert record.moving_to
    # A second delivery follows the label that was taught, and not the first one's verdict.
    record = record._replace(verdict=record.moving_to.label or record.verdict)
    return verdict_event(round_.moment.now, MOVED, round_.plan.name_of(folder), record)


def _queued(round_: Round, record: Record, lesson: Teach) -> Queued:
    moment = round_.moment
    received = max(trace.received for trace in record.trail)
    # Mail found in a folder counts as taught when it was received, so the oldest expires first.
    when = max(min(received, moment.now), 1) if moment.is_first_look else moment.now
    return Queued(
        record.identity,
        lesson.label,
        lesson.source,
        f"{lesson.reason} {round_.plan.name_of(lesson.copy.folder)}",
        lesson.firm,
        when,
        lesson.unless_spam,
        is_found=moment.is_first_look,
    )
