"""Active learning for 2D electronic spectra and time-resolved X-ray absorption.

The functions are in `specloop.api`; importing this package alone loads neither torch nor Prefect.
"""
