"""What the command line calls, and scripts may: `twodes`, `xas`, `loops` and `demo`."""
