"""What `import specloop` offers, and the rest of what the command line calls."""
