from threadkeep.testing import threadkeep, threadkeep_cluster  # noqa: F401
