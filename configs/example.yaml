# Trains on labelled polygons, then maps the same Sentinel-2 scene:
#   bayesmap run configs/example.yaml
# Paths are relative to this file. A second run finds the map up to date and does nothing.
train:
  scene: example/scene.tif
  training: example/training.geojson
  field: class
  config: example/classes.yaml    # ids and colours
scenes: example/scene.tif         # or a pattern, such as "incoming/*.tif"
output: "out/{name}.tif"
preview: "out/{name}.png"
