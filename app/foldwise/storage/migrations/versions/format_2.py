"""Give datasets a checksum. Those already stored have none."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("checksum", sa.Text))
