"""The names that a site's users may have."""

import pytest

from spamnb.errors import InputError
from spamnb.model.admin.users import name_of


@pytest.mark.parametrize("name", ["", " ", "a\nb", "a\0", "x" * 256, "é" * 50, "\udcff", "\ud800"])
def test_a_name_that_cannot_be_one_is_refused(name):
    with pytest.raises(InputError, match="1 to 255"):
        name_of(name)
