"""Reading the files that users bring: tables, their timestamps, and meter exports."""
