"""The main job on a real model: `make real-model`."""
