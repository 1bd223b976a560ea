"""How many spare nodes a job needs, given how its nodes fail and recover."""
