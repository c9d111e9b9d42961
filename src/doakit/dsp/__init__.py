"""Signal processing between samples and covariances."""
