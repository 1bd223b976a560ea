"""All that runs Slurm's commands, and the text that nodeward writes into a node's fields."""
