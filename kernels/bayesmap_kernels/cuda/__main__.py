"""`python -m bayesmap_kernels.cuda`: check the GPU against the CPU, then time it."""

from __future__ import annotations

import sys
import warnings

from bayesmap_kernels.cuda.runtime import is_simulated, what_is_missing


def main() -> int:
    if missing := what_is_missing():
        print(missing, file=sys.stderr)
        return 2
    from bayesmap_kernels.cuda import benchmark, parity

    warnings.simplefilter("ignore", RuntimeWarning)  # the simulator's numpy reports each overflow
    failed = 0
    for name, check in parity.checks():
        agrees = check()
        failed += not agrees
        print("ok    " if agrees else "FAILED", name, flush=True)
    if is_simulated():
        print("This is the simulator: the benchmark runs to show that it can. Ignore its figures.")
    benchmark.report()
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
