format: 1
bands: [null]
units: stored
decision:
  rule: neyman-pearson
  target: b
  false_alarm: 0.01
  solved:
    log_weights: [0.0, -1.8263478740408714, null]
    fingerprint: 863eb622c75a7c6f
classes:
- id: 1
  name: a
  prior: 0.5
  mean: [0.0]
- id: 2
  name: b
  prior: 0.5
  mean: [1.0]
- id: 3
  name: c
  prior: 0.0
  mean: [9.0]
covariance:
- [1.0]
