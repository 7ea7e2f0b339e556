"""Tests of builds for other machines. `make test-arm` and `make test-wheels` make those, and run these."""
