"""The facet index: bitmaps of job ids that make counts fast, and never change them."""
