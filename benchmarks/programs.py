"""Train GRASS, SAGA and OTB in a folder with scene.tif and labels.tif. Training is not timed.

Each function gives the command to time, a command that exports its map, and the map's name.
"""

import numpy as np
from harness import run


def grass(folder):
    """The scene is imported and the map exported outside the timing, which favours GRASS."""
    inside = ("grass", "grass/PERMANENT", "--exec")
    group = ("group=scene", "subgroup=scene", "signaturefile=classes")
    if not (folder / "grass").exists():
        bands = ",".join(f"scene.{number}" for number in range(1, 11))
        for command in (
            ("grass", "-c", "scene.tif", "-e", "grass"),
            (*inside, "r.in.gdal", "scene.tif", "output=scene"),
            (*inside, "r.in.gdal", "labels.tif", "output=labels"),
            (*inside, "i.group", *group[:2], f"input={bands}"),
            (*inside, "i.gensig", "trainingmap=labels", *group),
        ):
            run(command, folder)
    export = (*inside, "r.out.gdal", "map", "output=grass.tif", "--overwrite")
    return (*inside, "i.maxlik", *group, "output=map", "--overwrite"), export, "grass.tif"


def otb(folder):
    if not (folder / "otb.txt").exists():
        run(("gdal_polygonize.py", "-q", "labels.tif", "areas.gpkg", "areas", "class"), folder)
        training = "-io.il scene.tif -io.vd areas.gpkg -io.out otb.txt -classifier bayes"
        every_pixel = "-sample.vfn class -sample.vtr 0 -sample.bm 0 -sample.mt -1"
        run(f"otbcli_TrainImagesClassifier {training} {every_pixel}".split(), folder)
    output = "otb.tif?&gdal:co:COMPRESS=DEFLATE&gdal:co:ZLEVEL=1&gdal:co:TILED=YES"
    command = f"otbcli_ImageClassifier -in scene.tif -model otb.txt -out {output} uint8"
    return command.split(), None, "otb.tif"


def saga(folder):
    """Its statistics are written for it, as its own training takes minutes on scattered pixels."""
    samples, labels = np.load(folder / "training.npz").values()

    def numbers(values):
        return "".join(f" {value:.6f}" for value in values)

    def signature(label):
        own = samples[labels == label]
        rows = "".join(f"\n{n}:{numbers(row)}" for n, row in enumerate(np.cov(own.T), 1))
        parts = {name: numbers(getattr(own, name)(0)) for name in ("mean", "min", "max")}
        parts = {"id": label, **parts, "cov": f"{rows}\n"}
        return "".join(f"<{tag}>{text}</{tag}>" for tag, text in parts.items())

    classes = [f"<class>{signature(label)}</class>" for label in np.unique(labels)]
    (folder / "saga.xml").write_text(
        '<?xml version="1.0"?><supervised_classifier saga-version="8.5.0">'
        f"<features><count>{samples.shape[1]}</count></features>"
        f'<classes count="{len(classes)}">{"".join(classes)}</classes></supervised_classifier>'
    )
    tool = "saga_cmd imagery_classification 0 -METHOD 4"
    command = f"{tool} -GRIDS scene.tif -FILE_LOAD saga.xml -CLASSES saga.sdat"
    return command.split(), None, "saga.sdat"


PROGRAMS = {
    "GRASS i.maxlik": ("grass", grass),
    "SAGA": ("saga_cmd", saga),
    "OTB": ("otbcli_ImageClassifier", otb),
}
