"""Reading one column of a user's table as numbers, dates or labels."""
