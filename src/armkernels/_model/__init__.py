"""A model, whatever file it came from: nodes, operators, constants, segments and pickles."""
