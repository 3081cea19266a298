"""What the three families share. Nothing here imports a family."""
