"""Benchmark scenes of any size and layout, mirrored from ten real Sentinel-2 bands."""

from functools import cache
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import Resampling
from rasterio.windows import Window
from scipy.cluster.vq import kmeans2

BANDS = ("B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B11", "B12")
TILED = {"tiled": True, "blockxsize": 512, "blockysize": 512}
DEFLATE = {"compress": "deflate", "predictor": 2}
_PLACE = {"crs": "EPSG:32618", "transform": rasterio.Affine(10, 0, 435730, 0, -10, 4179460)}
_LABELLED = np.s_[:1900:12, :1900:12]


@cache
def read_sample(folder):
    """(10, h, w) at 10 m, from a folder with a file for each band."""
    planes = []
    for band in BANDS:
        with rasterio.open(next(Path(folder).glob(f"*{band}.*"))) as file:
            shape = planes[0].shape if planes else file.shape
            planes.append(file.read(1, out_shape=shape, resampling=Resampling.bilinear))
    return np.stack(planes)[:, 8:-8, 8:-8]


def with_bands(sample, count):
    """Fewer bands, or more: blends of neighbours with some noise, as a hyperspectral sensor has."""
    if count <= len(sample):
        return sample[np.linspace(len(sample) - 1, 0, count).astype(int)[::-1]]
    places, known = np.linspace(0, len(sample) - 1, count), np.arange(len(sample))
    blend = np.array([np.interp(places, known, row) for row in np.eye(len(sample))], np.float32)
    bands = np.tensordot(blend.T, sample[:, 400:912, 860:1372], 1)
    return (bands + np.random.default_rng(0).integers(0, 30, bands.shape, np.uint8)).astype("u2")


def write_scene(path, sample, size, **layout):
    rows, columns = (np.pad(np.arange(side), (0, size), "symmetric") for side in sample.shape[1:])
    profile = {"count": len(sample), "dtype": sample.dtype, "nodata": 0, "bigtiff": "if_safer"}
    profile |= {"driver": "GTiff", "num_threads": "all_cpus"} | _PLACE | layout
    with rasterio.open(path, "w", height=size, width=size, **profile) as scene:
        for top in range(0, size, 512):
            band = sample[:, rows[top : min(top + 512, size)]].take(columns[:size], 2)
            scene.write(band, window=Window(0, top, size, band.shape[1]))
    return path


def cluster_labels(sample, classes):
    """k-means on a sparse grid of pixels: classes of a realistic shape, but no ground truth."""
    picked = sample[:, *_LABELLED] if sample.shape[1] > 1000 else sample[:, ::3, ::3]
    points = picked.reshape(len(sample), -1)
    _, clusters = kmeans2(np.log(points.T.clip(1).astype(float)), classes, minit="++", seed=1)
    return points, clusters + 1


def write_benchmark(folder, sample, size, **layout):
    """scene.tif and labels.tif, with 8 classes, unless the folder has them."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "labels.tif").exists():
        write_scene(folder / "scene.tif", sample, size, **layout)
        labels = np.zeros((1, size, size), np.uint8)
        labels[0][_LABELLED].flat = cluster_labels(sample, 8)[1]
        write_scene(folder / "labels.tif", labels, size, compress="deflate", **TILED)
