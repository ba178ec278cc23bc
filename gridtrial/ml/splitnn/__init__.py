"""The split neural network of Tucker, Hossain and Singh (NREL/CP-5T00-89951), and its resilient pooling."""
