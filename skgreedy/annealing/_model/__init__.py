"""What a fitted model consists of. Nothing here learns."""
