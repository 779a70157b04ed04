"""What an unattended run does beside training: new data, records, promotion and clean-up."""
