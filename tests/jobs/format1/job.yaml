model: model.yaml
scenes: incoming/*.tif
output: maps/{name}.tif
layer: risk
mask: mask.tif
bands: 1-3
smooth: 1.5
co:
  COMPRESS: LZW
