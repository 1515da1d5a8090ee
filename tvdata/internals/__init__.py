"""All that tvdata takes from the private parts of other libraries, in one module per library."""
