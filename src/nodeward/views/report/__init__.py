"""`nodeward report`. The terminal and the page share their findings and tables."""
