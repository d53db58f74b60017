"""What `train` and `status` say of labels that are set aside."""

import json

from helpers import folder_of, learned, run
from samples import OLD_SPAM
from synthetic import message


def test_train_names_what_it_sets_aside_and_status_counts_it():
    folder_of("ham", [message("ham", n) for n in range(200)] + OLD_SPAM)
    folder_of("spam", [message("spam", n) for n in range(60)])
    said = run("train", "--ham", "ham", "--spam", "spam").err
    assert said.count("set aside") == 12 and "ham/0200.eml: set aside" in said
    status = json.loads(run("status", "--json").out)
    assert status["doubted"] == 12 and learned() == {"ham": 212, "spam": 60}
    assert status["outlook"]["caught"] >= 55 and status["outlook"]["lost"] == 0
    assert "yes, but weak" in run("status").out and "more good mail" in status["advice"][0]
    corrected = run("train", "--ham", "ham/0200.eml").out
    assert corrected == "0 new, 0 known, 0 relabelled, 0 unreadable, 1 corrected\n"
