"""Sampling steps, pipelines and the plugin API.

The names in `__all__` are samplecord's public Python API. Every submodule is private.
"""

from .candidates import Candidates
from .context import Context
from .contract import check_step
from .errors import PipelineError, StepError
from .hooks import hookimpl
from .metric import Metric, Sample
from .plugins.registry import Registry
from .plugins.transformers_adapter import wrap_processor
from .primitives import Constraint, Continuation, Hold, Population, Reply, Rewind, Rewinder
from .references import FileName, Secret, TextOrFile, is_reference
from .simulation import Simulation, simulate
from .step import Picker, Step, StepFacts
from .vocabulary import Vocabulary

__all__ = [
    "Candidates",
    "Constraint",
    "Context",
    "Continuation",
    "FileName",
    "Hold",
    "Metric",
    "Picker",
    "PipelineError",
    "Population",
    "Registry",
    "Reply",
    "Rewind",
    "Rewinder",
    "Sample",
    "Secret",
    "Simulation",
    "Step",
    "StepError",
    "StepFacts",
    "TextOrFile",
    "Vocabulary",
    "check_step",
    "hookimpl",
    "is_reference",
    "simulate",
    "wrap_processor",
]
