"""The parts of the study. Each turns frames of errors, jobs or outages into fields of a report."""
