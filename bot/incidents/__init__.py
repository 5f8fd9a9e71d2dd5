"""The record of an incident, its store, and what happens to it next."""
