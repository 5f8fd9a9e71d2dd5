"""What deploys a workload from Git: which branches and files it reads, and what they give."""
