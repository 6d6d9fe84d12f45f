"""Evidence and Bayes factors for models that users write themselves."""
