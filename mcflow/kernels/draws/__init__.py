"""The random stream (`generator`), and the spectrum of Gaussian inputs (`bidiagonal`)."""
