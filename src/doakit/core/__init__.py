"""The four nouns (Array, Dataset, Estimator, Bearings) and the conventions that they share."""
