"""The record of the files and packages that a result was really made with, and its checking."""
