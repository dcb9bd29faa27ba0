"""From a request to a stream of events. Private: nothing in this package is a stable API."""
