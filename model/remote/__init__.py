"""Models on a server that the operator runs or rents."""
