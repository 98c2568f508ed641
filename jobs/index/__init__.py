"""The facet index: bitmaps of job ids that give the same counts as SQL, faster."""
