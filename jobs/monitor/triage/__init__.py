"""Dead letters: their groups, and the tags that they have in common."""
