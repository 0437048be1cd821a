"""Compare the default model with a random forest, on labelled sets with held-out places.

    python benchmarks/accuracy.py SETS.py [--only NAME]...

SETS.py lists the sets' names in COMPLETE. Its `load(name)` gives pixels (samples, bands), labels,
groups, and a list of (training, test) indices. All runs on one thread, with default settings.
"""

from __future__ import annotations

import argparse
import runpy
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits

import bayesmap
from bayesmap.training.tuning.calibration import calibration_error

TIMED_PIXELS = 100_000


def measure(
    pixels: np.ndarray, labels: np.ndarray, groups: np.ndarray, splits: Sequence[tuple]
) -> dict[str, float]:
    """Accuracy and F1 are means over the splits. The calibration error pools their test pixels."""
    figures, confidences, rights, longest = [], [], [], 0.0
    for trains, tests in splits:
        table = pd.DataFrame(pixels[trains]).add_prefix("value")
        table["class"], table["group"] = labels[trains], groups[trains]
        started = time.process_time()
        model = bayesmap.train(training=table, quiet=True)
        longest = max(longest, time.process_time() - started)
        textbook = bayesmap.train(training=table, tune=False, quiet=True)
        forest = RandomForestClassifier(100, random_state=0).fit(pixels[trains], labels[trains])
        tested, truth = pixels[tests], labels[tests]
        ours, theirs = model.predict(tested.T), forest.predict(tested)
        figures.append(
            {
                "default": np.mean(ours == truth),
                "forest": np.mean(theirs == truth),
                "--no-tune": np.mean(textbook.predict(tested.T) == truth),
                "macro-F1": f1_score(truth, ours, average="macro"),
                "forest's F1": f1_score(truth, theirs, average="macro"),
            }
        )
        confidences.append(model.posteriors(tested.T).max(axis=0))
        rights.append(ours == truth)
    many = np.resize(tested, (TIMED_PIXELS, tested.shape[1]))
    return pd.DataFrame(figures).mean().to_dict() | {
        "ECE": calibration_error(np.concatenate(confidences), np.concatenate(rights)),
        "training, s": longest,
        "× forest's speed": seconds(forest.predict, many) / seconds(model.predict, many.T.copy()),
    }


def seconds(predict: Callable[[np.ndarray], object], pixels: np.ndarray) -> float:
    def once() -> float:
        started = time.process_time()
        predict(pixels)
        return time.process_time() - started

    return min(once() for _ in range(3))


def markdown(results: dict[str, dict[str, float]]) -> Iterator[str]:
    table = pd.DataFrame(results).T
    table.loc["mean"] = table.mean()
    yield f"| | {' | '.join(table.columns)} |\n|---{'|---:' * len(table.columns)}|"
    for name, row in table.iterrows():
        cells = (
            "" if np.isnan(value) else f"{value:.{1 if column.endswith((', s', 'speed')) else 3}f}"
            for column, value in row.items()
        )
        yield f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", help="the Python file that loads the sets")
    parser.add_argument("--only", action="append", help="run only this set")
    arguments = parser.parse_args()
    sets = runpy.run_path(arguments.sets)
    with threadpool_limits(1):
        results = {
            name: measure(*sets["load"](name)) for name in arguments.only or sets["COMPLETE"]
        }
    print(*markdown(results), sep="\n")


if __name__ == "__main__":
    main()
