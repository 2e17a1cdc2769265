"""What the two loops share: the campaign store, files, devices and the report."""
