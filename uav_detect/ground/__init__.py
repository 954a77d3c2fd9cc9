"""Detection from a fixed camera: GMM_CS selects patches, and SpaRCS separates the target."""
