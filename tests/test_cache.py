import asyncio

import pytest

from sandlot import cache


def test_simultaneous_users_make_an_entry_once(tmp_path):
    made = []

    async def make(scratch):
        made.append(scratch)
        await asyncio.sleep(0.1)
        (scratch / "result" / "file").write_text("whole")

    async def both():
        return await asyncio.gather(
            *(cache.ensure(tmp_path / "entry", make, print) for _ in range(2))
        )

    assert [(entry / "file").read_text() for entry in asyncio.run(both())] == ["whole"] * 2
    assert len(made) == 1


def test_what_an_interrupted_run_left_is_neither_used_nor_kept(tmp_path):
    (tmp_path / "entry.partial-old" / "result" / "half").mkdir(parents=True, mode=0o500)

    async def fail(scratch):
        assert list((scratch / "result").iterdir()) == []
        raise InterruptedError

    with pytest.raises(InterruptedError):
        asyncio.run(cache.ensure(tmp_path / "entry", fail, print))
    assert [path.name for path in tmp_path.iterdir()] == ["entry.lock"]
