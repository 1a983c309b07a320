"""`serve_simulated.py FILE` is the real server of a cluster, without Ray, S3 and TLS.

FILE has the ports of the simulated nodes that are alive, as JSON.
"""

import asyncio
import json
import sys
from pathlib import Path

from obstore.store import MemoryStore

from sandlot.cluster import ray_api
from sandlot.cluster.link.client import LinkClient
from sandlot.cluster.node_client import NodeClient
from sandlot.images.template_store import TemplateStore
from sandlot.model.templates.template import Template
from sandlot.server.main import serve
from sandlot.store.blobs import s3


async def nothing(*_):
    pass


async def nodes():
    ports = json.loads(Path(sys.argv[1]).read_text())
    return [ray_api.RayNode(str(port), "127.0.0.1", "simulated") for port in ports]


async def connect(member):
    place = member.node.address, int(member.node.id)
    loop = asyncio.get_running_loop()
    return (await loop.create_connection(lambda: LinkClient(member.id), *place))[1]


async def base(*_, **__):
    return Template("base", "base-simulated", "user", "/work", "sh", {})


ray_api.connect = ray_api.disconnect = ray_api.has_served = nothing
ray_api.nodes, NodeClient._connect, TemplateStore.ensure_built_in = nodes, connect, base
s3._open_store = lambda _: MemoryStore()
serve()
