"""A test that is too weak to notice the NaN in softmax.py. The checks fail the run all the same."""

from softmax import softmax_of


def test_large_inputs():
    assert softmax_of([1, 2, 100, 3]).argmax() == 2
