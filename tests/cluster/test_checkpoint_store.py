"""Checkpoints in the blob store."""

import asyncio
import json
import os

from sandlot.cluster.checkpoint_store import CheckpointMetadata, CheckpointStore
from sandlot.cluster.node_info import Processor
from sandlot.model import codec
from sandlot.model.protocols.blobs import put_bytes
from sandlot.node.checkpoints.store import Manifest
from sandlot.store.blobs.folder import FolderBlobs
from sandlot.system.checksums import checksum

FORMAT_2 = {
    "format": 2,
    "node_id": "node1",
    "processor": {"architecture": "x86_64", "features": ["sse2"]},
    "manifest": {
        "template": "base+1",
        "runsc": "runsc-20240729-0123",
        "init": "init-4567",
        "token": "t",
        "hostname": "h",
    },
    "apart_bytes": None,
}


def test_metadata_that_an_earlier_release_stored_is_read_and_written_alike(tmp_path):
    async def read():
        blobs = FolderBlobs(tmp_path)
        await put_bytes(blobs, "checkpoints/old/about", json.dumps(FORMAT_2).encode())
        return await CheckpointStore(blobs).metadata("old")

    manifest = asyncio.run(read()).manifest
    assert manifest.pinned_files == ["runsc-20240729-0123", "init-4567"]
    # A server that is not upgraded yet reads what the others write.
    assert codec.dump(manifest).items() >= FORMAT_2["manifest"].items()


def test_a_large_file_is_sent_once_for_each_sandbox_and_each_checkpoint_stays_whole(tmp_path):
    class CountingBlobs(FolderBlobs):
        sent = 0

        async def put(self, key, content):
            self.sent += "/apart/" in key
            await super().put(key, content)

    files = {"large": os.urandom(2 << 20), "small": b"small"}
    (folder := tmp_path / "saved").mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    checksums = {name: checksum(folder / name) for name in files}
    store = CheckpointStore(blobs := CountingBlobs(tmp_path / "blobs"))

    async def publish(checkpoint_id, sandbox_id):
        manifest = Manifest("base+1", None, None, "t", sandbox_id, checksums)
        metadata = CheckpointMetadata("node", Processor.here(), manifest)
        await store.publish(checkpoint_id, folder, metadata, tmp_path)
        return blobs.sent

    async def fetch(checkpoint_id):
        target = tmp_path / checkpoint_id
        await store.fetch(checkpoint_id, await store.metadata(checkpoint_id), target)
        return {file.name: file.read_bytes() for file in target.iterdir()}

    async def check():
        assert [await publish(name, "mine") for name in ("one", "two")] == [1, 1]
        assert await publish("other", "theirs") == 2
        await store.copy("two", "copy")
        for name in "one", "two":
            await store.delete(name)
        assert await publish("three", "mine") == 3
        assert [await fetch(name) for name in ("copy", "other", "three")] == [files] * 3

    asyncio.run(check())
