"""Everything that speaks to Slack: listeners, messages and their delivery."""
