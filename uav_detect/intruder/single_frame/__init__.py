"""Detection in one image: Edge Boxes, sc-SPM and box refinement."""
