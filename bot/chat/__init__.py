"""Everything that a front end does, with no front end in it."""
