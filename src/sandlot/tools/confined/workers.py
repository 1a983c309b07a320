"""The server's side of the confined processes."""


class Workers:
    async def close(self) -> None:
        pass
