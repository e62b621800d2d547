"""What is admitted, when it runs, and which student answers."""
