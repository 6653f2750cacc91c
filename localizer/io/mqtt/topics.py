"""The names of one site's topics."""


class Topics:
    def __init__(self, site: str) -> None:
        self.root = f"localizer/{site}"
        self.all_ranges = self.ranges("+")
        self.events = f"{self.root}/events"
        self.summary = f"{self.root}/summary"
        self.status = f"{self.root}/status"

    def ranges(self, source: str) -> str:
        return f"{self.root}/ranges/{source}"

    def probe(self, name: str) -> str:
        return f"{self.root}/check/{name}"

    def position(self, node_id: str) -> str:
        return f"{self.root}/positions/{node_id}"
