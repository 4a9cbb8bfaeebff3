"""How often the checks on summaries and facts err: `python -m tests.benchmarks.grounding`."""
