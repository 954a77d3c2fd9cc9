"""Track initiation from unassociated bearings."""
