"""Pauses, who may decide them, decisions, and the effect ledger."""
