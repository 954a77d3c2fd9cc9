"""Images, clips and the training directory."""
