"""What `build` and `deploy` are made of: the artifact, the templates and their parameters, and SAM."""
