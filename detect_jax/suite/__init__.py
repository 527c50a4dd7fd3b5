"""Seeds, cases, votes and their summary, as every test generator writes them."""
