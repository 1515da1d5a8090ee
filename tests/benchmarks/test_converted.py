from dataclasses import replace

from benchmarks import converted
from tests.benchmarks.helpers import assert_comparable, batches


def test_both_sides_make_comparable_batches(work):
    cases = list(converted.converted(replace(work, size=112)))
    assert len(cases) == 1 + len(converted.SINGLE)
    for case in cases:
        made = batches(case)
        assert [batch["image"].shape for batch in made.values()] == [(32, 3, 112, 112)] * 2, case.title
        assert_comparable(made)
