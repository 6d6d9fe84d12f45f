"""Data in: files, data frames and the bundled data sets."""
