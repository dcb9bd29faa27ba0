"""The optional forward pass through llama.cpp, for GGUF files that the kernel cannot run."""
