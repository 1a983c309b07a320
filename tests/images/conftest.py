import contextlib

import pytest
from registries import Layout, Registry, tar_of


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with contextlib.closing(Registry(tmp_path_factory.mktemp("registry"))) as registry:
        yield registry


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path / "layout")


@pytest.fixture
def import_root(client, tmp_path):
    def make(name, *entries, **options):
        (tmp_path / "root.tar").write_bytes(tar_of(*entries))
        return client.templates.import_(name, tmp_path / "root.tar", **options)

    return make
