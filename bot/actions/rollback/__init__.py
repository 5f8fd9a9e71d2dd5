"""The rollback button: when it is offered, what a click does, and what follows."""
