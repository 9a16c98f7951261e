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
