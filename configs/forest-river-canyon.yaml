# The classic small case: three classes on red, green and blue, with 64 samples a class.
# The statistics are made up, and so are the samples, which were drawn from them.
#
#   bayesmap inspect forest-river-canyon.yaml --html forest-river-canyon.html
#   bayesmap assess --model forest-river-canyon.yaml --reference forest-river-canyon.csv
#   bayesmap train --training forest-river-canyon.csv --config forest-river-canyon.yaml -o trained.yaml
#
# `bayesmap classify photo.png --model forest-river-canyon.yaml -o map.tif` maps an 8-bit picture.
format: 1
bands: [red, green, blue]
classes:
  - id: 1
    name: forest
    color: "#1b7837"
    prior: 0.34
    mean: [52, 80, 48]
    covariance: [[190, 140, 90], [140, 230, 100], [90, 100, 150]]
  - id: 2
    name: river
    color: "#2c7fb8"
    prior: 0.33
    mean: [44, 76, 92]
    covariance: [[110, 80, 70], [80, 140, 110], [70, 110, 260]]
  - id: 3
    name: canyon
    color: "#b9773f"
    prior: 0.33
    mean: [120, 96, 74]
    covariance: [[820, 520, 380], [520, 480, 300], [380, 300, 340]]
