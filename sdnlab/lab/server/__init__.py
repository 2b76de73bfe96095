"""The pages that `panel serve apps/` gives: the home page, the labs and the lessons."""
