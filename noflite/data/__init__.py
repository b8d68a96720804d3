"""From what users have to the numbers that models take: encoding, checks, scaling and the splitter."""
