"""The command line and the server: the only place where parts are put together."""
