"""What earlier releases stored, and how to put it in place and look at it."""

import json
import os
import shutil
import sys
from contextlib import contextmanager

from helpers import ROOT, cells, teach
from redis import Redis
from synthetic import message

from spamnb.model.admin.check import check
from spamnb.model.model import Model
from spamnb.model.table import NO_KEYS
from spamnb.reading.document import Document
from spamnb.text.bag import Bag

FIXTURES = ROOT / "tests/fixtures"
LESSON = [message("spam", 999)]


def restore(version, location):
    if "://" not in location:
        for suffix in ("-wal", "-shm"):
            if os.path.exists(location + suffix):
                os.remove(location + suffix)
        shutil.copy(FIXTURES / f"format-{version}.db", location)
        return
    with Redis.from_url(location) as server:
        server.flushall()
        dumps = json.loads((FIXTURES / f"format-{version}.redis.json").read_text())
        for key, dump in dumps.items():
            server.restore(key, 0, bytes.fromhex(dump))


def expected_of(version):
    return json.loads((FIXTURES / f"format-{version}.expected.json").read_text())


def score(model, version=1):
    bag = Bag.unpack(bytes.fromhex(expected_of(version)["bag"]))
    return model.judge([Document("", bag)])[0].score


def version_of(model):
    return json.loads(model.store.snapshot(NO_KEYS).summary)["format"]


def state(location):
    with Model(location) as model:
        assert not check(model, repair=False).faults
        return version_of(model), model.summary().learned(), cells(model), score(model)


@contextmanager
def at_each_step_of_the_store(action):
    def hook(frame, _event, _argument):
        if "spamnb/store/" in frame.f_code.co_filename:
            action()

    sys.setprofile(hook)
    try:
        yield
    finally:
        sys.setprofile(None)


def convert(location):
    # With so small a cache, SQLite writes to the disk long before it commits.
    with Model(location, small_cache=True) as model:
        teach(model, "spam", LESSON)
