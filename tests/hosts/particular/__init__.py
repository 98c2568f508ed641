"""A host project that departs from the defaults wherever it can."""
