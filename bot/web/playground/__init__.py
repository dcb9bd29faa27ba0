"""The playground: a page for trying pipelines on the model, and the routes that it calls."""
