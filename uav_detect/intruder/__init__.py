"""Detection from a moving camera: Edge Boxes proposes regions and sc-SPM classifies them."""
