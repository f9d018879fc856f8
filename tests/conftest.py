import contextlib

import jax
import matplotlib
import pytest
from hypothesis import HealthCheck, settings

matplotlib.use("Agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture
def compilations():
    """`with compilations() as seen:` lists XLA's compilations in the block."""

    @contextlib.contextmanager
    def record():
        seen = []

        def listen(event, duration, **details):
            if event.endswith("backend_compile_duration"):
                seen.append(details)

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            yield seen
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    return record


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep together, in one worker, the tests that share compiled code or the reference proofs."""
    for item in items:
        group = "references" if hasattr(getattr(item, "module", None), "REFERENCES") else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
