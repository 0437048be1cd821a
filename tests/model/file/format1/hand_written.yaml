format: 1
bands: [red, green, blue]
classes:
  - {id: 1, name: forest, color: "#1b7837", prior: 0.34, mean: [40, 80, 35], covariance: [[30, 9, 4], [9, 50, 6], [4, 6, 20]]}
  - {id: 2, name: river, prior: 0.33, mean: [30, 60, 110], covariance: [[20, 5, 5], [5, 30, 9], [5, 9, 60]]}
  - id: 3
    name: canyon
    prior: 0.33
    components:                     # a class may be a mixture
      - {weight: 0.6, mean: [150, 110, 80], covariance: [[90, 60, 40], [60, 80, 40], [40, 40, 70]]}
      - {weight: 0.4, mean: [90, 60, 50], covariance: [[70, 40, 30], [40, 60, 30], [30, 30, 50]]}
decision:
  rule: min-risk                    # min-error, min-risk, neyman-pearson, minimax; default min-risk if there are losses
  actions: [{id: 9, name: review}]  # decisions that are not classes; each needs a loss
  losses:                           # by name, so never transposed; unlisted: 0 when right, 1 when wrong
    - {decide: forest, truth: river, cost: 6}
    - {decide: review, cost: 0.3}   # whatever the truth; an entry with a truth beats one without
  reject: {outlier: 0.001}          # chi-square tail probability; `ambiguous: 0.6` is a floor on the largest posterior
