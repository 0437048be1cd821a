"""Compare `--smooth` with a smoothed random forest and GRASS i.smap on three public scenes.

    python benchmarks/smoothing.py DATA [--only NAME]...

DATA holds the folders indian_pines, chiapas and slovenia (docs/tuning.md says where they
come from). Every method runs with one setting for all sets, and sees only the training labels.
Everything runs on one thread. The table is printed as Markdown.
"""

from __future__ import annotations

import argparse
import shutil
import subprocess
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
from rasterio.errors import NotGeoreferencedWarning
from scipy.ndimage import gaussian_filter
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

import bayesmap
from accuracy import markdown
from bayesmap.grid import Grid
from bayesmap.labels.areas import open_areas
from bayesmap.training.tuning.calibration import calibration_error

SIGMA = 1.5


@dataclass(frozen=True)
class Split:
    """Pixels (bands, ...), and class ids that are 0 outside the training or the test set."""

    name: str
    pixels: np.ndarray
    training_ids: np.ndarray
    test_ids: np.ndarray
    scene: Path
    training: Path
    field: str | None = None


def indian_pines(data: Path, work: Path) -> Split:
    """Every tenth label trains."""
    folder = data / "indian_pines"
    ids = read(folder / "indian_pines_gt.tif")[0]
    trains = np.zeros(ids.shape, bool)
    trains.flat[np.flatnonzero(ids)[::10]] = True
    return raster_split("Indian Pines", folder / "indian_pines.tif", ids, trains, work)


def slovenia(data: Path, work: Path) -> Split:
    """Alternate 20-pixel squares train."""
    ids = read(data / "slovenia" / "lulc.tif")[0]
    trains = (np.indices(ids.shape) // 20).sum(axis=0) % 2 == 0
    return raster_split("Slovenia", data / "slovenia" / "scene4.tif", ids, trains, work)


def chiapas(data: Path, work: Path) -> Split:
    """Every other polygon of each class trains."""
    scene = data / "chiapas" / "LE70220491999322EDC01_stack.gtif"
    polygons, training = data / "chiapas" / "training_data.shp", work / "polygons.gpkg"
    with rasterio.open(scene) as dataset:
        grid = Grid.from_dataset(dataset)
    with open_areas(polygons, grid, "class") as areas:
        cover = areas.cover(grid.window)
    meta, _, shapes, (_, names) = pyogrio.raw.read(polygons)
    trains = np.array([np.sum(names[:at] == name) % 2 == 0 for at, name in enumerate(names)])
    columns = [names[trains]], ["class"]
    pyogrio.raw.write(training, shapes[trains], *columns, crs=meta["crs"], geometry_type="Polygon")
    ids = np.zeros((2, *grid.shape), np.uint8)
    ids[np.where(trains[cover.features], 0, 1), cover.rows, cover.columns] = cover.codes + 1
    return Split("Chiapas", read(scene), *ids, scene, training, "class")


def raster_split(name: str, scene: Path, ids: np.ndarray, trains: np.ndarray, work: Path) -> Split:
    with rasterio.open(scene) as dataset:
        write(work / "labels.tif", (ids * trains)[None], Grid.from_dataset(dataset))
    return Split(name, read(scene), ids * trains, ids * ~trains, scene, work / "labels.tif")


def read(path: Path) -> np.ndarray:
    with rasterio.open(path) as dataset:
        return dataset.read()


def write(path: Path, values: np.ndarray, grid: Grid) -> None:
    with rasterio.open(path, "w", count=len(values), dtype=values.dtype, **grid.profile) as dataset:
        dataset.write(values)


def measure(split: Split, work: Path) -> dict[str, float]:
    tested, known = split.test_ids > 0, split.training_ids > 0

    def accuracy(labels: np.ndarray) -> float:
        return float(np.mean(labels[tested] == split.test_ids[tested]))

    model = bayesmap.train(split.scene, split.training, field=split.field, threads=1, quiet=True)
    bayesmap.classify(split.scene, model, work / "map.tif", smooth=SIGMA, layer="confidence")
    labels, confidence = (read(work / name)[0] for name in ("map.tif", "map.confidence.tif"))
    forest = RandomForestClassifier(100, random_state=0)
    forest.fit(split.pixels[:, known].T, split.training_ids[known])
    samples = split.pixels.reshape(len(split.pixels), -1).T
    votes = forest.predict_proba(samples).T.reshape(-1, *tested.shape)
    averaged = gaussian_filter(votes, (0, SIGMA, SIGMA), mode="constant")
    return {
        "default": accuracy(model.predict(split.pixels)),
        "smoothed": accuracy(labels),
        "its ECE": calibration_error(confidence[tested], (labels == split.test_ids)[tested]),
        "forest, smoothed": accuracy(forest.classes_[averaged.argmax(axis=0)]),
        "i.smap": accuracy(smap(split, work)) if shutil.which("grass") else np.nan,
    }


def smap(split: Split, work: Path) -> np.ndarray:
    """GRASS's contextual classifier, with its default settings.

    It drops a class with too few pixels for its bands, so it gets at most ten principal components.
    They are scaled up because its signature files hold few decimals.
    """
    known = split.pixels[:, split.training_ids > 0].astype(np.float64)
    variances, axes = np.linalg.eigh(np.cov(known))
    kept = np.flatnonzero(variances > 1e-12 * variances.max())[::-1][:10]
    features = np.tensordot((100 * axes[:, kept] / np.sqrt(variances[kept])).T, split.pixels, 1)
    plane = Grid(*features.shape[1:], rasterio.Affine(1, 0, 0, 0, -1, features.shape[1]))
    write(work / "features.tif", features, plane)
    write(work / "ids.tif", split.training_ids[None], plane)
    group = "group=scene subgroup=scene"
    script = f"""set -e
        r.in.gdal -o features.tif output=band; r.in.gdal -o ids.tif output=ids
        g.region raster=ids; r.null ids setnull=0
        for id in {" ".join(map(str, np.unique(split.training_ids)[1:]))}; do echo $id:$id; done |
            r.category ids separator=: rules=-
        i.group {group} input=$(seq -s, -f band.%g {len(kept)})
        i.gensigset trainingmap=ids {group} signaturefile=classes
        i.smap {group} signaturefile=classes output=map
        r.out.gdal -f map output=smap.tif type=Byte nodata=255"""
    command = ["grass", "-c", "XY", "location", "--exec", "bash", "-c", script]
    subprocess.run(command, cwd=work, check=True, capture_output=True)
    return read(work / "smap.tif")[0]


def main() -> None:
    sets = {each.__name__: each for each in (indian_pines, chiapas, slovenia)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--only", action="append", choices=sets, help="run only this set")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", NotGeoreferencedWarning)
    results = {}
    for name in arguments.only or sets:
        with tempfile.TemporaryDirectory() as work, threadpool_limits(1):
            split = sets[name](arguments.data, Path(work))
            results[split.name] = measure(split, Path(work))
    print(*markdown(results), sep="\n")


if __name__ == "__main__":
    main()
