"""Proposal, tracking and verification over time."""
