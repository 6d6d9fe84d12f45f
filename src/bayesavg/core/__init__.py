"""What every method shares: errors, kernels, mixtures and the task runner."""
