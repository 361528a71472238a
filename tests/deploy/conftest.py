import pytest

import service


@pytest.fixture
def namespace():
    return service.new_namespace()


@pytest.fixture
def port():
    return service.free_port()
