"""Results as people and programs read them: the answer, then the evidence, then the next step."""
