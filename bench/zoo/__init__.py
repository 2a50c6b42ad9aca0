"""Real model files, each against the engine that it is made for."""
