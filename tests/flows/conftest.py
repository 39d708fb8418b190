import pytest


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes to a file whose name says nothing of its format."""

    def save(content, name="input"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
