"""Model fitting. Only this package imports PyTorch."""
