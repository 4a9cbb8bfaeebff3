"""How people and systems are reached: mail, its link pages, and webhooks."""
