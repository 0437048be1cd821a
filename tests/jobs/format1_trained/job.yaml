train: {scene: a.tif, training: labels.tif}
scenes: a.tif
output: maps/{name}.tif
