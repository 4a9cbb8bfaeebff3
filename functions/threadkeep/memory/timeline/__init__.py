"""Facts in time: when and where each was said, its versions, and what replacing or deleting one takes with it."""
