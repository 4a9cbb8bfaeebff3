"""What a user and their agents have said: recording it, and searching it.

Writing: a turn's `recorder` and the job's `backfill` give checkpoints to `changes`, whose findings `index` stores.
Searching: `search` reads a shortlist for `scoring`. `readable` and `withholding` take out what may not be shown.
"""
