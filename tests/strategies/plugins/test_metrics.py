import pytest

from samplecord.strategies import Registry, Sample

PLUGIN = """\
from samplecord.strategies import Metric, hookimpl


class Words(Metric):
    name = "words"

    def score(self, sample):
        return len(sample.text.split())


@hookimpl
def evaluation_metrics():
    return [Words]
"""


def test_a_plugin_may_have_a_metric_and_no_step(tmp_path):
    (tmp_path / "words.py").write_text(PLUGIN)
    registry = Registry.discover([tmp_path / "words.py"])
    (kind,) = registry.metrics
    assert registry.failures == [] and kind().score(Sample(text="one two")) == 2


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("def evaluation_metrics", "def evaluation_metric", "Did you mean evaluation_metrics?"),
        ("return [Words]", "return []", "returned no metrics"),
        ("return [Words]", "return Words", "a list of Metric classes"),
        ("return [Words]", "return [Words()]", "not a Metric class"),
        ('"words"', '"Word Count"', 'name = "my_metric"'),
        ("def score", "def scores", "no score() method"),
    ],
)
def test_a_broken_metric_is_reported(tmp_path, old, new, reason):
    (tmp_path / "words.py").write_text(PLUGIN.replace(old, new))
    registry = Registry.discover([tmp_path / "words.py"])
    ((name, problem),) = registry.failures
    assert name == "words.py" and reason in problem and registry.metrics == []
