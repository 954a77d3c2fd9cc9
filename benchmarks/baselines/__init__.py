"""The ground paper's three baselines. Each takes grey frames and returns boxes per frame."""
