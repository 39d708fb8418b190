import json

import pytest
import safetensors.numpy

from tocsin import learn


@pytest.fixture
def reloaded():
    """Take an estimator through strict JSON and safetensors, as a model file does."""

    def through_a_file(estimator):
        state, arrays = learn.to_state(estimator)
        text, stored = json.dumps(state, allow_nan=False), safetensors.numpy.save(arrays)
        return learn.from_state(json.loads(text), safetensors.numpy.load(stored))

    return through_a_file
