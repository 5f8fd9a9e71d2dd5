"""What a button does: who may press it, the change itself, and its audit."""
