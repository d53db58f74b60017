"""A model's file that is replaced under a reader."""

import shutil

from synthetic import message

from spamnb import Classifier


def test_a_model_restored_under_a_reader_is_noticed(db):
    with Classifier(db) as classifier, Classifier("other.db") as other:
        assert classifier.classify(message("spam", 99)).verdict == "spam"
        other.learn(message("ham", 0), "ham")
        other.close()
        shutil.move("other.db", db)
        assert classifier.classify(message("spam", 99)).verdict == "unsure"
