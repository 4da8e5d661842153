"""What the workloads on continuous networks share with their peers."""
