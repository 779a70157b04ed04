"""params.yaml: its schema, the file, presets, and the settings that it gives each stage."""
