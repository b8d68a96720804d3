"""Reading users' tables from files, and guarding the files that a command would replace."""
