"""A realization's random stream and its matrices. Methods get matrices only from here."""
