"""Physics, learning, files and plots. Nothing here imports Prefect."""
