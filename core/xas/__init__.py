"""X-ray absorption along trajectories: references, the surrogate and when to stop."""
