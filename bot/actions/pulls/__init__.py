"""Opens a fix as a pull request, once it is proved, and follows it until the pods run."""
