# Ids and colours for the example's classes. `bayesmap train --config` adds the statistics.
classes:
  - {id: 1, name: forest, color: "#1b6e37"}
  - {id: 2, name: crops, color: "#a6d96a"}
  - {id: 3, name: bare fields, color: "#c8925a"}
  - {id: 4, name: marsh, color: "#7b6a9c"}
  - {id: 5, name: water, color: "#4a98c9"}
  - {id: 6, name: sand, color: "#f6e8b1"}
