"""One model-based test of all features together, on both databases.

``walk`` does random steps to the real store and to ``model``, a plain statement of the manual's
promises, and compares them after each. A new feature adds its steps to the first, and its rules to
the second.
"""
