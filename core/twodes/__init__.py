"""Two-dimensional electronic spectra: the forward model, the committee and the choice of t₂."""
