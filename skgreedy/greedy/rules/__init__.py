"""What a greedy step does with the atoms that a dictionary finds."""
