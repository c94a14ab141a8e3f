"""The theory at N = ∞ and one time, in the notation of docs/methods/theory.md."""
