"""A workload that Argo CD manages: pause auto-sync, then roll the application back."""
