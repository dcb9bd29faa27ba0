"""The sampling lab: explanations, comparisons and the tools for plugin authors."""
