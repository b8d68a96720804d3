"""From what users have, in memory or in a file, to the numbers that models take."""
