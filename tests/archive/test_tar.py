import contextlib
import io
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandlot import InvalidRequest, SandlotError
from sandlot.archive import tar
from sandlot.archive.folder import Extractor

names = st.text(st.characters(codec="utf-8", exclude_characters="\0/."), min_size=1, max_size=150)


def archive_of(*members, format=tarfile.PAX_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=format, encoding="utf-8") as archive:
        for name, kind, payload in members:
            info = tarfile.TarInfo(name)
            info.type = kind
            if kind == tarfile.REGTYPE:
                info.size = len(payload)
                archive.addfile(info, io.BytesIO(payload))
            else:
                info.linkname = payload
                archive.addfile(info)
    return buffer.getvalue()


@given(
    st.dictionaries(names, st.binary(max_size=1500), max_size=4),
    st.sampled_from([tarfile.PAX_FORMAT, tarfile.GNU_FORMAT]),
    st.integers(1, 2000),
)
def test_the_parser_reads_what_tarfile_wrote_however_it_is_cut(files, format, step):
    data = archive_of(
        *((name, tarfile.REGTYPE, content) for name, content in files.items()), format=format
    )
    parser, found = tar.Parser(), {}
    for at in range(0, len(data), step):
        for item in parser.feed(data[at : at + step]):
            if isinstance(item, tar.Member):
                content = found[item.name] = bytearray()
            else:
                content += item
    parser.close()
    assert found == files


@given(st.integers(0, 2047), st.binary(min_size=1, max_size=8))
def test_a_damaged_archive_is_read_or_refused(at, damage):
    data = archive_of(("ü" * 120, tarfile.REGTYPE, b"content"))
    with contextlib.suppress(InvalidRequest):
        items = list(tar.Parser().feed(data[:at] + damage + data[at + len(damage) :]))
        assert not [i for i in items if isinstance(i, tar.Member) and ".." in i.name.split("/")]


@pytest.mark.parametrize(
    "members",
    [
        [("../outside/planted", tarfile.REGTYPE, b"x")],
        [("OUTSIDE/planted", tarfile.REGTYPE, b"x")],
        [("link", tarfile.SYMTYPE, "../outside"), ("link/planted", tarfile.REGTYPE, b"x")],
        [("link", tarfile.SYMTYPE, "../outside"), ("link", tarfile.DIRTYPE, "")],
        [("folder", tarfile.DIRTYPE, ""), ("folder", tarfile.SYMTYPE, "../outside")],
        [("hard", tarfile.LNKTYPE, "../outside/secret")],
        [("link", tarfile.SYMTYPE, "../outside"), ("hard", tarfile.LNKTYPE, "link/secret")],
        [("link", tarfile.SYMTYPE, "../outside/secret"), ("hard", tarfile.LNKTYPE, "link")],
    ],
)
def test_no_member_reaches_outside(tmp_path, members):
    outside = tmp_path / "outside"
    outside.mkdir(mode=0o750)
    (outside / "secret").write_text("secret")
    extractor = Extractor(tmp_path / "target")
    with pytest.raises((SandlotError, IsADirectoryError)):
        extractor.feed(
            archive_of(*((name.replace("OUTSIDE", str(outside)), *rest) for name, *rest in members))
        )
    assert [path.name for path in outside.iterdir()] == ["secret"]
    assert (outside.stat().st_mode & 0o777, (outside / "secret").stat().st_nlink) == (0o750, 1)


def test_an_archive_that_ends_early_leaves_no_half_file(tmp_path):
    extractor = Extractor(tmp_path)
    extractor.feed(archive_of(("file", tarfile.REGTYPE, bytes(5000)))[:3000])
    with pytest.raises(InvalidRequest, match="too early"):
        extractor.finish()
    extractor.discard()
    assert list(tmp_path.iterdir()) == []
