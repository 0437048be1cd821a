import numpy as np
import pytest

from bayesmap_kernels.unpack import padding, unpack


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "int64"])
def test_equals_a_running_sum_and_a_transpose(dtype):
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    for _ in range(60):
        rows, width, samples = random.integers(1, [4, 600, 20])
        left, right = sorted(random.choice(width + 1, 2, replace=False))
        bands = random.permutation(samples)[: random.integers(1, samples + 1)]
        predicted = bool(random.integers(2))
        stored = random.integers(limits.min, limits.max, (rows, width, samples), dtype)
        block = np.frombuffer(
            bytearray(stored.data) + bytes(padding(samples, stored.itemsize)), "u1"
        )
        frame = np.zeros((len(bands), rows + 2, right - left + 2), dtype)
        unpack(block, (width, samples), left, bands, predicted, frame[:, 1:-1, 1:-1])
        plain = stored.cumsum(axis=1, dtype=dtype) if predicted else stored
        expected = plain[:, left:right, bands].transpose(2, 0, 1)
        assert (frame == np.pad(expected, [(0, 0), (1, 1), (1, 1)])).all()


def test_a_block_that_is_too_short_is_refused():
    with pytest.raises(ValueError, match="does not match"):
        unpack(np.zeros(64, "u1"), (8, 1), 0, np.arange(1), False, np.empty((1, 8, 8), "u1"))
