"""What each store holds of the `busy_*` specs, read without a wrapper."""


class RawKV:
    def __init__(self, app):
        self.worker = app.plain

    def everything(self):
        return {k: v for k, v in self.worker.everything().items() if not k.startswith("_kvd1:")}


class RawTables:
    def __init__(self, app):
        self.d1 = app.d1

    def everything(self):
        found = {
            f"note:{owner}:{name}": {"n": n, "lines": []}
            for owner, name, n in self.d1.sql("SELECT owner, id, n FROM notes")
        }
        for owner, name, body in self.d1.sql("SELECT owner, id, body FROM lines ORDER BY position"):
            found[f"note:{owner}:{name}"]["lines"].append(body)
        return found
