"""`python -m rlyard`."""

from rlyard.cli import main

main()
