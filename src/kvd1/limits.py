"""Cloudflare's limits and prices as documented in December 2026, and kvd1's own limits."""

from typing import NamedTuple

AS_OF = "December 2026"

# fundamentals/api/reference/limits
API_REQUESTS = 1200
API_WINDOW_SECONDS = 300
API_REQUESTS_PER_SECOND = 200

# kv/platform/limits
KV_KEY_BYTES = 512
KV_VALUE_BYTES = 25 * 1024 * 1024
KV_BULK_BINARY_BYTES = KV_VALUE_BYTES * 3 // 4  # a bulk write applies the limit to the base64
KV_METADATA_BYTES = 1024
KV_MIN_TTL_SECONDS = 60
KV_MAX_EXPIRATION = 2**31 - 1
KV_STALENESS_SECONDS = 60  # Cloudflare says that a write can take this long to show, "or more"
KV_WRITE_INTERVAL_SECONDS = 1  # between two writes to one key
KV_LIST_KEYS = 1000
KV_BULK_GET_KEYS = 100
KV_MIN_CACHE_TTL_SECONDS = 30

# d1/platform/limits
D1_STATEMENT_BYTES = 100_000
D1_ROW_BYTES = 2_000_000  # also of a text or a BLOB, stored or computed
D1_COLUMNS = 100
D1_EXPRESSION_DEPTH = 100
D1_FUNCTION_ARGUMENTS = 32
D1_FREE_DATABASE_BYTES = 500_000_000
D1_DATABASE_BYTES = 10_000_000_000


class Price(NamedTuple):
    label: str
    free_per_day: int
    per_million: float  # dollars on the paid plan, beyond what it includes


# kv/platform/pricing and d1/platform/pricing
PRICES = {
    "kv_reads": Price("KV reads", 100_000, 0.50),
    "kv_writes": Price("KV writes", 1_000, 5.00),
    "kv_deletes": Price("KV deletes", 1_000, 5.00),
    "kv_lists": Price("KV lists", 1_000, 5.00),
    "d1_rows_read": Price("D1 rows read", 5_000_000, 0.001),
    "d1_rows_written": Price("D1 rows written", 100_000, 1.00),
}

# kvd1's own
API_HEADROOM = 200  # requests per window left to Wrangler and the dashboard
BATCH_ENTRIES = 1000
BATCH_BYTES = 4_000_000  # of values in one batch of a pass
ENTRY_BYTES = 1_900_000  # of one encoded entry: it travels as one SQL parameter, of at most 2 MB
MISFIT_CHUNK_BYTES = 1_200_000  # a multiple of 3, so that chunks of base64 can be joined
SHORTEST_LIFE_SECONDS = KV_MIN_TTL_SECONDS + 15  # of a key sent to KV; allows for the request
DOCUMENT_DEPTH = 200
PATH_STEPS = 16
SPEC_PATHS = 500  # in one `drop` or `secrets`
SPEC_TABLES = 500  # in all of a spec's families
FAMILY_TABLES = 60
TREE_DEPTH = 5  # levels of children and lookups below a family's own table
EXPIRATION_SKEW_SECONDS = 60  # between a TTL and the field that is also the expiration
CONFIG_CHARS = 1_000_000  # a spec, Wrangler config or .env file
DUMP_ENTRY_CHARS = 160_000_000  # a 25 MiB value with every byte escaped
SHADOW_DELAY_SECONDS = 1  # after the read that is repeated
SHADOW_READS_AT_ONCE = 3  # for one invocation; each costs it a KV read and up to three D1 calls
SHADOW_READS_A_DAY = 5000  # for each family
SHADOW_TIMES = 500  # the latest reads, whose times are kept for each family
SHADOW_KEYS = 100  # the latest keys that differed, for each family
