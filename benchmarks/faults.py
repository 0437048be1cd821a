"""Break a job in many ways, and count the trials. It stops at the first wrong file.

python benchmarks/faults.py [--kills 50] [--seed 0]
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.faults import FaultTest
from support.jobs import local_cluster

DISK_SHARES = (0, 0.001, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.99999)
DROPS = (1, 2, 3, 5, 11)
WORKER_KILLS = 5


def kill_worker(test):
    with local_cluster() as client:
        test.kill_worker(client)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        test = FaultTest(Path(folder), "abcde", seed=arguments.seed)

        def trials(title, fault, settings):
            test.counts.clear()
            for setting in settings:
                fault(setting)
            counts = ", ".join(f"{name}: {count}" for name, count in test.counts.items())
            print(f"{title}: {len(settings)} trials passed; {counts}", flush=True)

        trials("SIGKILL", lambda _: test.kill(), range(arguments.kills))
        trials("Full disk", test.fill_disk, DISK_SHARES)
        trials("Dropped connections", test.drop_connections, DROPS)
        trials("Killed worker", lambda _: kill_worker(test), range(WORKER_KILLS))


if __name__ == "__main__":
    main()
