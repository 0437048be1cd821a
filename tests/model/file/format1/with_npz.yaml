format: 1
bands:
- {name: B02, common_name: blue, scale: 0.0001, offset: -0.1}
- null
- texture
- {name: B08, common_name: nir, scale: 0.0001, offset: -0.1}
used: [4, 1, 3]
coverage: 0.97
calibration: {temperature: 1.5, smoothed_temperature: 0.5}
decision:
  rule: min-risk
  actions:
  - {id: 9, name: review, color: '#999999'}
  losses:
  - {decide: 森林, truth: 'no', cost: 6.0}
  - {decide: review, cost: 0.3}
  reject:
    outlier: {level: 0.001, id: 70000, name: strange, color: '#000000'}
    ambiguous: {level: 0.6, id: 11, name: ambiguous}
classes:
- {id: 0, name: 森林, color: '#1b7837', prior: 0.75, samples: 120, mean: 'means[0]'}
- id: 300
  name: 'no'
  prior: 0.25
  components:
  - {weight: 0.6, mean: 'means[1]'}
  - {weight: 0.4, mean: 'means[2]'}
covariance: covariances[0]
projection: {kind: pca, centre: 'centres[0]', matrix: 'projections[0]'}
statistics: {file: with_npz.9e720cb7ce63.npz, sha256: 9e720cb7ce63332ac650a30f72355ceca4f1c4c5cea7450f4d932d0d3bac7388}
