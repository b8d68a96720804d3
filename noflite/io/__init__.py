"""Files: reading users' tables, saved models, checksums, and writing whole files."""
