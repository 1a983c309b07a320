"""Questions that a tool puts to the server's model. Each is on record, since it costs and sends files out."""

from __future__ import annotations

from sandlot.control.errands import Errand
from sandlot.model.agent import Assistant


async def ask(
    assistant: Assistant, errand: Errand, purpose: str, instructions: str, prompt: str
) -> str:
    answer, tokens = await assistant.ask(instructions, prompt)
    await errand.note("model.asked", purpose=purpose, model=assistant.name, tokens=tokens)
    return answer.encode(errors="replace").decode().replace("\0", "")
