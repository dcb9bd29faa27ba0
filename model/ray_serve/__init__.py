"""Models whose replicas run on Ray Serve.

The main process imports `backend` alone, which needs no Ray. Whoever imports the other modules
calls `environment.confine_ray` first.
"""
