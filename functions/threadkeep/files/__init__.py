"""Photos and PDFs that users upload. Only `references` is loaded for a turn that has none."""
