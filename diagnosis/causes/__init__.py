"""From blockers, statuses and events to ranked root causes, in numbers and names."""
