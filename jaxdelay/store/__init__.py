"""Files that hold networks, states and the progress of long jobs."""
