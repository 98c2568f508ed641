import pytest

from tests.hosts.shell import Shell


@pytest.fixture
def shell(tmp_path):
    with Shell(tmp_path / "home") as shell:
        yield shell
