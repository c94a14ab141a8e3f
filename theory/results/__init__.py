"""Describes a study (a parameter sweep) and its cases (the sweep's points), and reads results."""
