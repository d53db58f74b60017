"""`evaluate`: streams, splits, comparisons and the report."""

import json
import random
from html.parser import HTMLParser

import pytest
from helpers import folder_of, run
from synthetic import message


def index(home, rows, name="index"):
    folder_of(f"{name}.d", [raw for _, raw in rows])
    (home / name).write_text("".join(f"{y} {name}.d/{n:04}.eml\n" for n, (y, _) in enumerate(rows)))
    return name


def mixed(count, first=0):
    return [
        (y, message(y, n))
        for n in range(first, first + count)
        for y in ["ham" if n % 4 else "spam"]
    ]


def figures(*arguments):
    return json.loads(run("evaluate", "--json", *arguments).out)


def test_random_labels_cannot_be_predicted_because_nothing_is_learned_first(home):
    chance = random.Random(0)
    rows = [
        (chance.choice(["ham", "spam"]), chance.randbytes(99).hex(" ", 3).encode())
        for _ in range(200)
    ]
    assert 35 < figures("--index", index(home, rows))["one_minus_roca_percent"] < 65


def test_a_stream_writes_scores_that_can_be_compared_and_leaves_the_users_model_alone(home, db):
    before, name = db.read_bytes(), index(home, mixed(160))
    found = figures("--index", name, "--scores", "ours.tsv", "--compare", "bernoulli")
    assert found["accuracy_interval"][0] <= found["accuracy"] <= found["accuracy_interval"][1]
    assert found["one_minus_roca_percent"] < 1 and "mcnemar_p" in found["comparison"]
    lines = (home / "ours.tsv").read_text().splitlines()
    assert lines[0] == "spam\t0.0\tindex.d/0000.eml" and len(lines) == 160
    (home / "theirs.tsv").write_text("\n".join(reversed(lines)))
    same = figures("--index", name, "--compare-scores", "theirs.tsv")["comparison"]
    assert same["one_minus_roca_difference_interval"] == [0, 0]
    assert db.read_bytes() == before


def test_feedback_on_mistakes_teaches_less_once_the_model_is_ready(home):
    name = index(home, mixed(160))
    for feedback in ("all", "mistakes"):
        run("evaluate", "--index", name, "--feedback", feedback, "--scores", feedback)
    full, sparse = ((home / name).read_text().splitlines() for name in ("all", "mistakes"))
    assert full[:100] == sparse[:100] and full[-1] != sparse[-1]


def test_a_split_never_learns_a_test_message_and_chooses_alpha_without_them(home):
    training, testing = index(home, mixed(100)), index(home, mixed(40, 90), "test")
    found = figures("--index", training, "--test-index", testing, "--choose-alpha", "0.1,1")
    assert (found["learned"], found["repeats"], found["messages"]) == (90, 10, 40)
    assert [trial["alpha"] for trial in found["validation"]] == [0.1, 1]


@pytest.mark.parametrize("options", [[], ["--split", "0.5"]])
def test_the_report_is_self_contained_and_mail_stays_text(home, options):
    hostile = message("spam", 999).replace(b"Subject: ", b"Subject: <script src=//evil.test>$x_$ ")
    run(
        "evaluate",
        "--index",
        index(home, [*mixed(80), ("ham", hostile)]),
        "--report",
        "r.html",
        *options,
    )
    page, tags, parser = (home / "r.html").read_text(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(
        (tag, dict(attributes).get("src", "")[:5])
    )
    parser.feed(page)
    assert "&lt;script src=//evil.test&gt;" in page
    assert [tag for tag in tags if tag[1] or tag[0] in ("script", "link", "a")] == [
        ("img", "data:")
    ] * 3


def test_a_table_with_many_labels(home):
    rows = [
        (y, message(y, n).decode().partition("\n\n")[2])
        for y in ("ham", "receipts")
        for n in range(40)
    ]
    (home / "t.jsonl").write_text(
        "".join(json.dumps({"label": y, "text": t}) + "\n" for y, t in rows)
    )
    assert "accuracy  1.0000" in run("evaluate", "--table", "t.jsonl", "--split", "0.5").out
