"""Chooses the versions that go in the artifact, and installs them."""
