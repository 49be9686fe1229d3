"""What the command center answers. Each module registers its commands when it is imported."""
