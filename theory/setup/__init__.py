"""What is modelled: the parameters, spectra, teacher, optimizer and observable."""
