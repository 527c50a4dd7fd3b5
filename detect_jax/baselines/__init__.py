"""The field's other generators of tests, and SpRAy. One method a file."""
