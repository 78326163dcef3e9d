"""One run at work: its steps, its calls to the model and to tools, and its conversation."""
