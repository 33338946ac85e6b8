# Test programs and linters.
