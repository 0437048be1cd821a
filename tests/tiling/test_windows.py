import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesmap.tiling.threads import available_cpus
from bayesmap.tiling.windows import plan_windows

pairs = st.tuples(*[st.integers(1, 1500)] * 2)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(pairs, pairs, st.sampled_from([1, 21, 400, 4096]), pairs)
def test_windows_cover_the_grid_once_in_bounded_memory(shape, block, bytes_per_pixel, corner):
    seen = np.zeros(shape, np.uint8)
    for window in plan_windows(shape, block, bytes_per_pixel, np.mod(corner, block).tolist()):
        seen[window.toslices()] += 1
        assert 0 < window.height * window.width * bytes_per_pixel <= 48 << 20
        assert window.row_off + window.height <= shape[0]
        assert window.col_off + window.width <= shape[1]
    assert (seen == 1).all()


@pytest.mark.parametrize(
    ("block", "window"),
    [
        ((512, 512), (512, 512)),
        ((128, 128), (512, 512)),
        ((1024, 1024), (1024, 1024)),
        ((1, 10980), (16, 10980)),
        ((100, 10980), (100, 10980)),
        ((10980, 10980), (32, 10980)),
    ],
)
def test_a_block_is_cut_only_if_it_is_huge(block, window):
    first = plan_windows((10980, 10980), block, 21)[0]
    assert (first.height, first.width) == window


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "250000 100000"}, 3),
        ({"jobs.slice/cpu.max": "200000 100000", "jobs.slice/one/cpu.max": "max 100000"}, 2),
        ({"jobs.slice/one/cpu.max": "10000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ({"cpu.max": "6400000 100000"}, 8),
    ],
)
def test_threads_respect_affinity_and_quotas(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(8)), raising=False)
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": "0::/jobs.slice/one\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_cpus(tmp_path) == expected
