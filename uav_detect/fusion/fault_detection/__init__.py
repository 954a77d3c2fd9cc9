"""Detection and exclusion of faulty stations."""
