"""The compact format: a checkpoint as one row, which holds what differs from an earlier one."""
