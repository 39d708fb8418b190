import pytest
from watching import Watch


@pytest.fixture
def watch(tmp_path):
    """Start a watch of some inputs, on the site `tmp_path/site`."""
    started = []

    def start(*inputs, **options):
        started.append(Watch(tmp_path / "site", *inputs, **options))
        return started[-1].start()

    yield start
    for it in started:
        it.kill()
