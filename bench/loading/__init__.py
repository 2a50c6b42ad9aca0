"""What a user meets on loading a model file: the wait, the memory, and the steps without a kernel."""
