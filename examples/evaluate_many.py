"""Grades many attempts at once. Each has a sandbox, a service and a private network of its own."""

import asyncio
import uuid

from sandlot import AsyncSandbox, Entrypoint, HealthCheck, Network

AT_ONCE = 3
ORDERS = "3,14,15,92"
# With an image of your own, this is `image="registry.example.com/shop", entrypoint=True`.
SHOP = Entrypoint(
    cmd=["sh", "-c", 'echo "$ORDERS" > orders && exec python3 -m http.server 8000'],
    health=HealthCheck(["CMD", "curl", "-fs", "localhost:8000/orders"]),
)
FETCH = "curl -fs shop:8000/orders | tr , '\\n'"
# Each task's right answer, and the command that a model might have written for it.
TASKS = {
    "count": ("4", f"{FETCH} | wc -l"),
    "largest": ("92", f"{FETCH} | sort -n | tail -1"),
    "smallest": ("3", f"{FETCH} | sort | head -1"),
    "total": ("124", f"{FETCH} | awk '{{ sum += $1 }} END {{ print sum }}'"),
}


async def grade(task: str, room: asyncio.Semaphore) -> bool:
    expected, attempt = TASKS[task]
    group = str(uuid.uuid4())  # so that every task's service can be called `shop`
    async with (
        room,
        await AsyncSandbox.create(
            entrypoint=SHOP, env={"ORDERS": ORDERS}, network=Network(peers={group: ["shop"]})
        ),
        await AsyncSandbox.create(network=Network(peers=group), metadata={"task": task}) as solver,
    ):
        result = await solver.run(attempt, timeout=60)
        return result.stdout.strip() == expected


async def main() -> None:
    room = asyncio.Semaphore(AT_ONCE)
    passed = await asyncio.gather(*(grade(task, room) for task in TASKS))
    print(f"{sum(passed)} of {len(TASKS)} passed")
    for task, has_passed in zip(TASKS, passed, strict=True):
        print(f"{task}: {'pass' if has_passed else 'FAIL'}")


asyncio.run(main())
