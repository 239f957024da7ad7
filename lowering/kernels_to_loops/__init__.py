"""What schedules build loops with, and the lowering of the host's code."""
