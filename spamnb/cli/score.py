"""The commands that score messages and texts: `classify`, `explain` and `tokens`."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import click

from spamnb.cli import inputs
from spamnb.cli.options import (
    PATH,
    complain,
    json_option,
    model_options,
    scoring_options,
    setting,
    settings,
    text_options,
)
from spamnb.config import Config, label_named
from spamnb.errors import ConfigError, InputError, NoModel, printable
from spamnb.labels import UNSURE
from spamnb.model.model import Explanation, Model
from spamnb.model.score.verdict import Judgement
from spamnb.reading.document import tokens_of
from spamnb.review import explaining
from spamnb.sources import Item, bulk, files, parallel, texts
from spamnb.text.bag import counted

if TYPE_CHECKING:  # slow to import
    from spamnb.journal.records import Record


@click.command()
@click.argument("paths", nargs=-1, type=PATH)
@text_options
@click.option("--lines", is_flag=True, help="Score each line as a text, as soon as it arrives.")
@click.option(
    "--keep",
    metavar="LABEL",
    multiple=True,
    help="Print only the lines, or paths, with this verdict.",
)
@setting("--unsure-below", metavar="P", help="Say unsure if no label is this likely.")
@json_option
@scoring_options
def classify(
    paths: tuple[str, ...],
    as_text: bool,
    encoding: str,
    lines: bool,
    keep: tuple[str, ...],
    as_json: bool,
) -> None:
    """Print each message's verdict, probability and source.

    The probability is that of spam, or of the best label if the model has no spam.
    """
    config = settings()
    failed = False
    wanted = {UNSURE if label.lower() == UNSURE else label_named(label) for label in keep}
    with Model(config.db, config.scoring) as model:
        model.judge([])  # a missing model or a wrong option should fail at once
        site = model.site
        if site and not site.name():
            complain("warning", NoModel.at(site.location))
        _require_verdicts(wanted, model)
        needs = model.shortfall()
        if needs and not (as_text or lines):
            complain("most mail is unsure", f"the model needs {needs}")
        found = inputs.unlabelled(paths)
        if lines:
            results = _line_by_line(model, [file for _, file in found], encoding)
        else:
            model.preload(sum(files.likely_count(file) for _, file in found))
            model.release()  # a connection must not cross a fork
            work = partial(bulk.judge, model)
            results = parallel.mapped(work, inputs.Reading(as_text, encoding).items(found))
        for item, judgement in results:
            if isinstance(judgement, InputError):
                complain(item.source, judgement)
                failed = True
            elif not wanted or judgement.verdict in wanted:
                print(_row(item, judgement, lines=lines, as_json=as_json, is_grep=bool(keep)))
    sys.exit(failed)


def _require_verdicts(wanted: set[str], model: Model) -> None:
    """Refuse a --keep that names a verdict which neither the model nor its site model can give."""
    labels = set(model.summary().labels)
    if model.site:
        labels.update(model.site.summary().labels)
    if unknown := wanted - {UNSURE, *labels}:
        raise ConfigError(
            f"--keep {min(unknown)} is no label here; use one of: {', '.join(sorted(labels))}"
        )


def _line_by_line(
    model: Model, found: list[files.File], encoding: str
) -> Iterator[tuple[Item, Judgement | InputError]]:
    """Score each line as a text. The output is flushed before more input is awaited."""
    for file in found:
        for batch in texts.lines(file, encoding):
            yield from zip(batch, bulk.judge(model, batch), strict=True)
            sys.stdout.flush()


def _row(item: Item, judgement: Judgement, *, lines: bool, as_json: bool, is_grep: bool) -> str:
    """Return what `classify` prints for an item. With `is_grep` that is only its line or path."""
    line = str(item.content).removesuffix("\r") if lines else None
    if as_json:
        fields = judgement.public(source=item.source)
        return json.dumps(fields if line is None else fields | {"text": line})
    if not is_grep:
        return f"{judgement.verdict}\t{judgement.probability:.4f}\t{printable(item.source)}"
    if line is not None and not sys.stdout.isatty():
        return line  # exactly, as grep would
    return printable(item.source if line is None else line)


@click.command()
@click.argument("path", type=PATH, required=False)
@click.option("--id", "prefix", metavar="ID", help="A message's id, from `review` or `history`.")
@text_options
@click.option(
    "--top",
    type=click.IntRange(0),
    default=15,
    metavar="N",
    help="Tokens to show each way; 0 for all [15].",
)
@json_option
@scoring_options
def explain(
    path: str | None, prefix: str | None, as_text: bool, encoding: str, top: int, as_json: bool
) -> None:
    """Say why a message gets its verdict, and show the tokens for and against.

    Their shares add up to the score. The plain words at the top are left out when piped.
    """
    if path and prefix:
        raise click.UsageError("give a PATH or --id, not both")
    config = settings()
    content = None
    then = None
    if not prefix:
        item = inputs.only_item(path or "-", inputs.Reading(as_text, encoding))
        content = files.load(item).content
    with Model(config.db, config.scoring) as model:
        if content is None:
            explanation, then = _by_id(model, config, prefix or "")
        else:
            explanation = model.explain(content)
        judgement = explanation.judgement
        needs = model.shortfall()
        by_site_alone = None
        if model.site and judgement.parts and content:
            by_site_alone = model.site.judge_one(content)
    if as_json:
        click.echo(json.dumps(_json_object(explanation, then, as_text)))
        return
    if sys.stdout.isatty():
        _print_reasons(explanation, then, as_text)
    _print_verdict(judgement, by_site_alone)
    if needs and not as_text:
        click.echo(f"Most mail is unsure until the model has {needs}.")
    _print_tokens(explanation, top)


def _json_object(
    explanation: Explanation, then: "Record | None", as_text: bool
) -> dict[str, object]:
    """Return what `explain --json` prints. Only a verdict over a site model has parts."""
    judgement = explanation.judgement
    listed = []
    for token, share in explanation.shares:
        row = {"token": token, "share": share}
        if judgement.parts:
            row["site_share"] = explanation.of_the_site.get(token, 0.0)
        listed.append(row)
    fields = judgement.public() | {"tokens": listed}
    if judgement.parts:
        fields["parts"] = [part._asdict() for part in judgement.parts]
    fields["reasons"] = explaining.reasons(judgement, explanation.shares, is_text=as_text)._asdict()
    if then and then.verdict:
        fields["on_arrival"] = {
            "verdict": then.shown_verdict,
            "probability": then.probability,
            "reasons": explaining.Reasons.unpack(then.explanation)._asdict(),
        }
    return fields


def _print_reasons(explanation: Explanation, then: "Record | None", as_text: bool) -> None:
    """Print the verdict in its owner's words, after the one that it got on arrival, if any."""
    judgement = explanation.judgement
    now = explaining.reasons(judgement, explanation.shares, is_text=as_text)
    if then and then.verdict:
        verdict = explaining.headline_on_arrival(then)
        _print_paragraph(f"On arrival: {verdict}", explaining.Reasons.unpack(then.explanation))
        _print_paragraph(f"Now: {explaining.headline(judgement)}", now)
    else:
        _print_paragraph(explaining.headline(judgement), now)


def _print_paragraph(opening: str, reasons: explaining.Reasons) -> None:
    click.echo(printable(opening))
    for title, text in reasons.titled():
        line = printable(f"{title}: {text}")
        click.echo(click.wrap_text(line, initial_indent="  ", subsequent_indent="    "))
    click.echo()


def _print_verdict(judgement: Judgement, by_site_alone: Judgement | None) -> None:
    """Print the verdict, the rule that decided it, and whatever else bore on it."""
    label = explaining.scored_label(judgement)
    click.echo(
        f"{judgement.verdict}: probability of {label} {judgement.probability:.4f},"
        f" score {judgement.score:+.4f}"
    )
    click.echo(f"Decided by {judgement.reason}: {judgement.why}.")
    for part in judgement.parts:
        click.echo(f"{part.in_words().capitalize()}.")
    if by_site_alone:
        chance = by_site_alone.probability
        if round(chance - judgement.parts[0].probability, 4) != 0:
            click.echo(f"For a user who has taught nothing, the site gives {chance:.4f}.")
    for sign, meaning in judgement.signs_in_words().items():
        kind = "Flagged as" if sign in judgement.flags else "Sign"
        click.echo(f"{kind} {sign}: {meaning}.")


def _print_tokens(explanation: Explanation, top: int) -> None:
    """Print the `top` strongest tokens each way, or with 0 all, and the sum of the rest."""
    judgement, shares, of_the_site = explanation
    in_favour = [(token, share) for token, share in shares if share > 0]
    against = [(token, share) for token, share in reversed(shares) if share < 0]
    for title, side in (("For", in_favour), ("Against", against)):
        click.echo(f"\n{title} {explaining.scored_label(judgement)}:")
        shown = top or len(side)
        for token, share in side[:shown]:
            line = f"  {share:+.4f}  {printable(token)}"
            if judgement.parts:
                site = of_the_site.get(token, 0.0)
                line += f"  (site {site:+.4f}, own {share - site:+.4f})"
            click.echo(line)
        if rest := side[shown:]:
            click.echo(f"  {sum(share for _, share in rest):+.4f}  ({len(rest)} more tokens)")


def _by_id(model: Model, config: Config, prefix: str) -> tuple[Explanation, "Record"]:
    """Explain a message from its mailbox, or if it is not there from its stored bag."""
    from spamnb.mailbox.imap import secret
    from spamnb.review import journals, message

    secret.may_ask()
    identity = journals.identity_starting(prefix, model, config)
    found = message.find(model, config, identity, config.name)
    if found.raw:
        return found.model.explain(found.raw), found.record
    judgement = found.model.judge_learned([identity]).get(identity)
    if not judgement:
        raise InputError(f"{identity[:12]} cannot be explained, as {found.problem}")
    complain(identity[:12], f"{found.problem}, and the model keeps only hashes of its words")
    return Explanation(judgement, [("(its words)", judgement.score)]), found.record


@click.command()
@click.argument("path", type=PATH, default="-")
@text_options
@model_options
def tokens(path: str, as_text: bool, encoding: str) -> None:
    """Print a message's bag of words."""
    item = inputs.only_item(path, inputs.Reading(as_text, encoding))
    bag = counted(tokens_of(files.load(item)))
    for token, times in sorted(bag.items()):
        print(f"{times}\t{printable(token)}")
