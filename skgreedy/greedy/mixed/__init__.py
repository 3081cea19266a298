"""The orthogonal rule for any loss, and for atoms of several kinds at once."""
