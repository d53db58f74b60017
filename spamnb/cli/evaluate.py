"""The command that measures a scratch model: `evaluate`."""

import json
import sys
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import click

from spamnb import config
from spamnb.cli import inputs
from spamnb.cli.options import PATH, complain, json_option, scoring_options, settings
from spamnb.errors import InputError
from spamnb.evaluation import experiment, metrics, scorefile, wording
from spamnb.evaluation.replay import Example
from spamnb.model.model import Model
from spamnb.sources import Item, LeftOut, bulk, index, parallel

_FEWEST_TESTED = 30  # for the intervals to be trusted


def _alphas(context: click.Context, option: click.Parameter, value: str | None) -> list[float]:
    """Read the list for --choose-alpha, checking each as --alpha is checked."""
    words = value.split(",") if value else []
    return [config.merged({}, {"alpha": word}).scoring.alpha or 1 for word in words]


@click.command(cls=inputs.Labelling)
@click.argument("words", nargs=-1, type=PATH, metavar="[--spam|--ham|--label NAME PATH...]...")
@click.option(
    "--index", "index_file", type=PATH, metavar="FILE", help="Replay `label path` lines in order."
)
@inputs.reading_options
@click.option(
    "--split",
    type=click.FloatRange(0, 1, True, True),
    metavar="SHARE",
    help="Learn this first share, and test on the rest.",
)
@click.option(
    "--test-index", type=PATH, metavar="FILE", help="Learn everything else, and test on these."
)
@click.option(
    "--feedback",
    type=click.Choice(["all", "mistakes"]),
    default="all",
    help="What the stream teaches [all].",
)
@click.option(
    "--choose-alpha",
    metavar="A,B,...",
    callback=_alphas,
    help="Try these on a quarter of the training part.",
)
@click.option("--compare", type=click.Choice(config.MODELS), help="Compare with another model.")
@click.option(
    "--compare-scores", type=PATH, metavar="FILE", help="Compare with another filter's score file."
)
@click.option(
    "--compare-cutoff",
    type=float,
    metavar="X",
    help="Its spam cutoff [0.5 for probabilities, else 0].",
)
@click.option(
    "--scores",
    type=click.Path(dir_okay=False),
    metavar="FILE",
    help="Write label, score and source lines.",
)
@click.option(
    "--report",
    type=click.Path(dir_okay=False),
    metavar="FILE.html",
    help="Write a page of plots and mistakes.",
)
@json_option
@scoring_options
def evaluate(
    words: tuple[str, ...],
    index_file: str | None,
    split: float | None,
    test_index: str | None,
    feedback: str,
    choose_alpha: list[float],
    compare: str | None,
    compare_scores: str | None,
    compare_cutoff: float | None,
    scores: str | None,
    report: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure a scratch model on labelled mail or texts.

    Each message is scored and only then learned. Your own model is not touched. An index is
    replayed in its order; folders and tables are mixed, the same way every time.
    """
    reading = inputs.Reading(**options)
    scoring = settings().scoring
    is_split = bool(split or test_index)
    if not (words or index_file or reading.tables):
        raise click.UsageError("give --index, --table or labelled paths")
    if split and test_index:
        raise click.UsageError("give either --split or --test-index")
    if compare and compare_scores:
        raise click.UsageError("give either --compare or --compare-scores")
    if choose_alpha and not is_split:
        raise click.UsageError("--choose-alpha needs --split or --test-index")
    if is_split and feedback != "all":
        raise click.UsageError("--feedback is for a stream, not a split")
    for output in (scores, report):
        if output and not Path(output).parent.is_dir():
            raise InputError(f"cannot write {output}; create its folder first")
    collector = experiment.report_collector() if report else None
    theirs = scorefile.read(compare_scores) if compare_scores else None

    def listed(path: str | None) -> Iterable[Item]:
        return index.read(path, as_text=reading.as_text, encoding=reading.encoding) if path else []

    unreadable: list[Item] = []
    unordered = chain(
        reading.items(inputs.labelled(words, is_mail=not reading.as_text), only_live=True),
        reading.rows(),
    )
    examples = _examples(listed(index_file), unreadable)
    examples += sorted(_examples(unordered, unreadable), key=lambda each: each.document.identity)
    held_out = _examples(listed(test_index), unreadable) if test_index else None
    if scoring.site_db:
        examples = _new_to_site(examples, scoring.site_db)
        if held_out:
            held_out = _new_to_site(held_out, scoring.site_db)
    plan = experiment.plan(examples, split, held_out, mistakes_only=feedback == "mistakes")

    figures: dict[str, Any] = {"model": scoring.model, "unreadable": len(unreadable)}
    if choose_alpha:
        alpha, validation = experiment.choose_alpha(plan, scoring, choose_alpha)
        figures |= {"alpha": alpha, "validation": validation}
        scoring = scoring._replace(alpha=alpha)
    run = plan.run(scoring, collector)
    figures |= plan.description() | metrics.summarise(run)
    if compare:
        other_run = plan.run(scoring._replace(model=compare, alpha=None))
        figures["comparison"] = metrics.compare(run, other_run)
    elif theirs:
        other_run = scorefile.matched(theirs, plan.testing, compare_cutoff)
        figures["comparison"] = metrics.compare(run, other_run)
    if len(run) < _FEWEST_TESTED:
        complain("note", f"only {len(run)} were tested, too few to trust the intervals")
    if scores:
        Path(scores).write_text(scorefile.written(plan.testing, run), encoding="utf-8")
    if report and collector:
        page = collector.page(figures, run, plan.learning_curve(scoring, run))
        Path(report).write_text(page, encoding="utf-8")
    click.echo(json.dumps(figures) if as_json else wording.as_text(figures))
    sys.exit(bool(unreadable))


def _examples(items: Iterable[Item], unreadable: list[Item]) -> list[Example]:
    """Read labelled items. Report those that cannot be read, and add them to `unreadable`."""
    examples = []
    left_out = Counter[str]()
    for item, document in parallel.mapped(bulk.documents, items):
        if isinstance(document, LeftOut):
            left_out[str(document)] += 1
        elif isinstance(document, InputError):
            complain(item.source, document)
            unreadable.append(item)
        elif item.label:
            examples.append(Example(item, item.label, document))
    for kind, count in left_out.items():
        complain("note", f"left out {count} {kind}")
    return examples


def _new_to_site(examples: list[Example], site_db: str) -> list[Example]:
    """Leave out the examples that the site model has learned, as they would be no test."""
    with Model(site_db) as site:
        site.require()
        learned = {entry.identity for entry in site.all_entries() if entry.label}
    new = [each for each in examples if each.document.identity not in learned]
    if len(new) < len(examples):
        complain("note", f"left out {len(examples) - len(new)} that the site model has learned")
    return new
