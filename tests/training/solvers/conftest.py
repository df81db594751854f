import pytest

from logitserve.training import pipeline


@pytest.fixture(autouse=True)
def shorten_training(monkeypatch):
    """The card and the repeats of validation take most of the time, and the tests of the recipes cover both."""
    monkeypatch.setattr(pipeline, "render_card", lambda *arguments: "")
    monkeypatch.setattr(pipeline, "choose_repeat_count", lambda *arguments: 1)
