"""The user's tables in the open database: read once, and again after kvd1 has changed them."""

from kvd1.direction import Direction
from kvd1.errors import SqlError, StoreError
from kvd1.mapping.compiled import Mapping
from kvd1.schema.catalog import Catalog
from kvd1.schema.layout import Layout, layout_of
from kvd1.stores.base import Statement
from kvd1.stores.retry import Database


class Tables:
    def __init__(self, database: Database, mapping: Mapping, direction: Direction) -> None:
        """`direction` is the spec's."""
        self.database, self.mapping, self.direction = database, mapping, direction
        self._catalog: Catalog | None = None

    def catalog(self) -> Catalog:
        if self._catalog is None:
            self._catalog = Catalog.read(self.database)
        return self._catalog

    def read_again(self) -> None:
        self._catalog = None

    def layout(self) -> Layout:
        """Raises UsageError if the spec does not suit the tables."""
        return layout_of(self.mapping, self.catalog(), self.direction)

    def require_exact_reals(self) -> None:
        """SQLite before 3.52 writes a real as JSON with 15 digits, and a verify cannot see that."""
        nodes = (node for family in self.mapping.table_families for node in family.root.walk())
        fields = (field for node in nodes for field in (*node.fields, *node.metadata.fields))
        if not any(field.type in ("real", "any") for field in fields):
            return
        [(text,)] = self.database.rows("SELECT json_quote(0.1 + 0.2) || ''")
        if float(text) != 0.1 + 0.2:
            raise StoreError(
                f"D1 {self.database.store.label} runs a SQLite that rounds reals to 15 digits, so "
                "the spec's `real` and `any` columns would not read back equal.",
                'Upgrade Wrangler; or give those columns type = "json".',
            )

    def add_missing(self) -> None:
        ddl = self.layout().ddl
        if not ddl:
            return
        self.read_again()
        try:
            self.database.batch([Statement(text) for text in ddl])
        except SqlError as error:
            # If the first reply was lost, the retry fails on the columns that the first added.
            if self.layout().ddl:
                raise StoreError(
                    f"D1 refused the new tables: {error.message}", "`kvd1 schema` prints the DDL."
                ) from error
