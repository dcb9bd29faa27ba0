"""Start-up settings and stored data. Private: nothing in this package is a stable API."""
