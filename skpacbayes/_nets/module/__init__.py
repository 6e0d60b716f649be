"""How a user's own torch module is checked, trained and run."""
