# A binary channel: the signals 0 and 1 under Gaussian noise of variance s² = 0.09.
#
#   bayesmap inspect channel.yaml
#   bayesmap inspect channel.yaml --html channel.html
#
# The rule decides zero below T = 1/2 - s² ln(L(zero, one) P(one) / (L(one, zero) P(zero))),
# which is 0.4376 here, and 1/2 for equal priors and losses. For more signal levels, add classes.
format: 1
bands: [voltage]
classes:
  - {id: 0, name: zero, prior: 0.6, mean: [0], covariance: [[0.09]]}
  - {id: 1, name: one, prior: 0.4, mean: [1], covariance: [[0.09]]}
decision:
  rule: min-risk
  losses:
    - {decide: zero, truth: one, cost: 3}
    - {decide: one, truth: zero, cost: 1}
