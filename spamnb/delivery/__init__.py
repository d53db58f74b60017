"""How verdicts reach mail: headers, the pipe filter, and a light client of `serve`."""
