"""The names that a site's users may have."""

import os

import pytest
from sites import correct

from spamnb.errors import InputError
from spamnb.model.admin.users import Users, name_of


@pytest.mark.parametrize("name", ["", " ", "a\nb", "a\0", "x" * 256, "é" * 50, "\udcff", "\ud800"])
def test_a_name_that_cannot_be_one_is_refused(name):
    with pytest.raises(InputError, match="1 to 255"):
        name_of(name)


def test_with_domains_each_model_stays_reachable_and_the_plainest_serves_the_rest():
    for name in ("ann+a@home.example", "ann@home.example", "bo+only@home.example"):
        correct(name, "spam", [1])
    users = Users("users", ["home.example", "second.example"])
    for given, name in {
        "Ann": "ann@home.example",
        "ann+b@second.example": "ann@home.example",
        "ann+a@home.example": "ann+a@home.example",
        "bo": "bo",
        "bo+only@home.example": "bo+only@home.example",
        "x" * 255: "x" * 255,
        "cy+a+b@home.example": "cy",
        "ann+a@else.example": "ann@else.example",
        '"cy+a"@home.example.': "cy",
        "cy@else.example.": "cy@else.example",
        "+49@home.example": "+49",
        "@home.example": "@home.example",
    }.items():
        assert users.stored_name(name_of(given)) == name
    assert users.divided() == [["ann@home.example", "ann+a@home.example"]]
    assert Users("users").stored_name("ann+b@home.example") == "ann+b@home.example"


def test_an_unreadable_folder_keeps_its_user_and_troubles_no_other(monkeypatch):
    def refuse(path):
        raise PermissionError(path)

    correct("ann@home.example", "spam", [1])
    monkeypatch.setattr(os, "listdir", refuse)  # as a mode would not stop root
    users = Users("users", ["home.example"])
    assert users.stored_name("ann") == "ann@home.example"
    assert users.stored_name("bo@home.example") == "bo"
