"""A short, seeded round of each fuzzer."""

import grammar
import pytest


@pytest.mark.parametrize("reader", grammar.READERS)
def test_a_short_round_of_fuzzing_raises_nothing_but_refusals(reader):
    cases = [grammar.case(reader, seed) for seed in range(200)]
    assert len(set(cases)) > 100
    for data in cases:
        grammar.try_case(reader, data)
