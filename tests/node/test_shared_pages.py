import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandlot.node.checkpoints import shared_pages
from sandlot.system.checksums import checksum

PAGES = [bytes(4096), *(random.Random(n).randbytes(4096) for n in range(12))]
contents = st.builds(
    lambda pages, rest: b"".join(pages) + rest,
    st.lists(st.sampled_from(PAGES), min_size=1, max_size=30),
    st.binary(max_size=3),
)


@pytest.fixture(autouse=True, scope="module")
def small_files_too():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shared_pages, "_LEAST_BYTES", 1)
        yield


def save(folder, content, base=None):
    folder.mkdir()
    (folder / "pages").write_bytes(content)
    linked = shared_pages.share([folder / "pages"], *base) if base else {}
    checksums = {file.name: checksum(file) for file in folder.iterdir()}
    assert linked.items() <= checksums.items()
    return folder, checksums


def restored(folder, checksums):
    (target := folder.with_suffix(".joined")).mkdir()
    shared_pages.join(folder, checksums, target)
    assert os.listdir(target) == ["pages"]
    return (target / "pages").read_bytes()


@settings(deadline=None)
@given(st.lists(contents, min_size=2, max_size=5))
def test_each_of_a_chain_comes_back_as_it_was(tmp_path_factory, versions):
    folder, base = tmp_path_factory.mktemp("chain"), None
    for number, content in enumerate(versions):
        base = save(folder / str(number), content, base)
        assert restored(*base) == content


def test_damage_to_the_earlier_one_does_not_spread(tmp_path):
    base = save(tmp_path / "first", content := b"".join(PAGES))
    (tmp_path / "first/pages").write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert save(tmp_path / "second", content, base)[1] == base[1]


def test_outdated_pages_are_let_go(tmp_path):
    base = None
    for number in range(20):
        fresh = random.Random(number + 100).randbytes(6 * 4096)
        base = save(tmp_path / str(number), fresh + b"".join(PAGES), base)
        assert sum(file.stat().st_size for file in base[0].iterdir()) < 2 * 19 * 4096
