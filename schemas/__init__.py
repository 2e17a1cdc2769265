"""Settings and records, validated where they enter."""
