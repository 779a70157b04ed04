"""What everything else stands on: files, settings, devices and side environments."""
