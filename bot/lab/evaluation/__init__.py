"""An evaluation of pipelines over prompts: its prompts, metrics and statistics."""
