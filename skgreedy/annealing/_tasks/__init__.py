"""What is being learned. A solver asks its task for all that depends on the kind of target."""
