import re
from types import ModuleType

from fairwatch.host.registry import Registry
from support.data import ROOT


def test_the_examples_in_the_manual_run_and_pass_their_checks():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text(), re.DOTALL)
    manual = ModuleType(__name__)
    names = vars(manual)
    exec("\n".join(blocks), names)
    registry = Registry()
    registry.register(manual)
    assert registry.metrics == [names["CloseCalls"]]
    assert {"Journal", "EqualMeans"} <= names.keys()
