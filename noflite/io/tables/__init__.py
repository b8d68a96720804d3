"""Reading a user's table from a file of any supported kind."""
