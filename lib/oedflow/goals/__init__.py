"""What a design maximises, and how it fares if the guesses are wrong."""
