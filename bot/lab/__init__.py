"""The sampling lab: explanations and comparisons of replies, and the views of them."""
