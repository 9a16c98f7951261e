"""Let the record say which families' expired rows can go with nothing else being lost.

Until a command has looked at the tables, `purge` leaves them, unless the move was to D1.
"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("_kvd1_modes", sa.Column("purgeable", sa.TEXT))
