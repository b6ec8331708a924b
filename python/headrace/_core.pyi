"""The C++ engine, as bindings/ exposes it."""

import enum
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

ARROW_VERSION: str
DEFAULT_BLOCK_BYTES: int
PROTOCOL_VERSION: int

class Batch:
    """Rows in Arrow's layout. It keeps the memory that it views alive, as do its exports."""

    @staticmethod
    def from_arrow(table: Any) -> Batch:
        """Views anything that has `__arrow_c_stream__`, without its table-level metadata."""
    @staticmethod
    def from_columns(names: Sequence[str], columns: Sequence[Any], num_rows: int) -> Batch:
        """Views columns of `num_rows` rows each, without a copy.

        A column is an int, uint or float ndarray, C-contiguous, aligned and in native byte order
        (with more than one dimension it becomes an `arrow.fixed_shape_tensor`), or a Batch of one
        column, whose field is taken with its metadata and renamed.
        """
    @property
    def num_rows(self) -> int: ...
    @property
    def names(self) -> list[str]: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def writable(self) -> bool:
        """Whether nothing will read these rows again, so that the receiver may edit them."""
    def column(self, index: int) -> Batch: ...
    def slice(self, first: int, rows: int) -> Batch: ...
    def numpy_views(self, writable: bool) -> list[np.ndarray[Any, Any] | None]:
        """Views of the int, uint and float columns, and of fixed tensors of those, that are in one
        piece and have no null; None for each other column. `writable` only sets their flag."""
    def __arrow_c_schema__(self) -> object: ...
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...

class Child:
    """A process forked from the template. Dropping it kills the process and its group."""

    def take_channel(self) -> int:
        """Gives the caller the descriptor of a stream socket to the child, once."""
    @property
    def exit_fd(self) -> int:
        """Becomes readable when the child has ended."""
    def wait(self) -> str:
        """Waits for the end, and describes it: "exit status 7", "signal 9 (SIGKILL)"."""
    def kill(self) -> None: ...

class Launcher:
    def __init__(self, command: Sequence[bytes], environment: Sequence[bytes]) -> None: ...
    def launch(self, payload: bytes) -> Child: ...
    def stop(self) -> None: ...

class GpuShare:
    @property
    def devices(self) -> list[str]: ...
    @property
    def warning(self) -> str: ...

class Gpus:
    def take(self, amount: float, asker: str) -> GpuShare: ...
    def fits(self, amount: float) -> bool: ...
    @property
    def in_use(self) -> float: ...

class Engine:
    def __init__(
        self,
        launcher: Launcher,
        cores: int | None,
        budget: int | None,
        spill_folder: str,
        gpus: Sequence[str],
        timeline: int,
    ) -> None: ...
    @property
    def gpus(self) -> Gpus: ...
    @property
    def address(self) -> str: ...
    def stop(self) -> None: ...

class Head:
    """A cluster's coordinator, on a thread of its own."""

    def add_node(
        self,
        number: int,
        name: str,
        address: str,
        cores: int,
        gpus: int,
        budget: int,
        resources: dict[str, float],
        /,
    ) -> None: ...
    def lose_node(self, number: int, /) -> None: ...
    def give(self, number: int, batch: bytes, /) -> None: ...
    def take(self) -> list[tuple[int, bytes]] | None: ...

class Node:
    """An engine that is one of a cluster's. See src/node/node.h."""

    def __init__(
        self,
        launcher: Launcher,
        number: int,
        cores: int,
        budget: int | None,
        spill_folder: str,
        gpus: Sequence[str],
        alias: str,
        secret: str,
        timeline: int,
    ) -> None: ...
    @property
    def address(self) -> str: ...
    def give(self, batch: bytes, /) -> None: ...
    def take_mail(self) -> bytes | None: ...
    def take_errands(self) -> list[tuple[int, int, bytes]] | None:
        """Each is a ticket, a node's number, and the request for its `lend`."""
    def lend(self, request: bytes, /) -> np.ndarray[Any, Any]: ...
    def end_errand(self, ticket: int, parcel: np.ndarray[Any, Any], /) -> None: ...
    def fail_errand(self, ticket: int, problem: str | None) -> None: ...
    def stop(self) -> None: ...

class Capacity:
    cores: int
    gpus: int

class Bundle:
    def __init__(
        self, min_rows: int, min_bytes: int, max_rows: int, max_seconds: float | None = None
    ) -> None: ...

def bundle_number() -> int: ...

class Memory:
    budget: int
    in_use: int
    peak: int
    cached: int
    """The part of `in_use` in materialised datasets and consumers' buffers."""
    arena_in_use: int
    """Also counts batches that users hold, and their own tables."""
    arena_resident: int
    spilled: int
    """All bytes ever written to spill files."""

class Session:
    def __init__(self, address: str) -> None: ...
    @property
    def cores(self) -> int: ...
    @property
    def budget(self) -> int: ...
    @property
    def gpus(self) -> int: ...
    @property
    def secret(self) -> str: ...
    def memory(self) -> Memory: ...
    def split(
        self,
        plan: Plan,
        dealing: Dealing,
        outset: Outset,
        launch: bytes,
        environment: bytes,
    ) -> Handle: ...
    def spread(
        self,
        plan: Plan,
        dealing: Dealing,
        outset: Outset,
        launch: bytes,
        environment: bytes,
        capacity: Capacity,
        homes: Sequence[str],
        bundle: Bundle | None,
    ) -> Handle:
        """Like `split`, for the engine's cluster."""
    def capacity(self) -> Capacity: ...
    def share(self, store: int) -> Handle:
        """Returns a store of the cluster's, with the blocks of this one, or for 0 with none."""
    def describe_store(self, store: int) -> tuple[int, int, int, bytes | None, int]:
        """The blocks, rows, bytes, encoded schema and digest of what a stream has put there."""
    @property
    def address(self) -> str:
        """The engine's own, also on a cluster."""
    def hold_stats(self, split: int) -> Handle: ...
    def stats(self, handle: int) -> Stats: ...
    def keep_pins_for_child(self) -> int: ...
    def stages(self, plan: Plan) -> list[tuple[str, bool]]: ...
    def slice(self, store: int, first: int, rows: int) -> tuple[Handle, int]:
        """Returns a new store, and the number of its blocks."""
    def copy(self, split: int, outset: Outset, rows: int | None) -> Handle:
        """Returns a split of the same plan, for one consumer and a whole epoch."""
    def restore(self, split: int, position: Position) -> Handle: ...
    def next_start(self, split: int, rank: int) -> Position: ...
    def known_rows(self, split: int) -> int | None: ...
    def hold(self, handle: int) -> Handle: ...
    def hold_for_ever(self, handle: int) -> None: ...

class Handle:
    @property
    def id(self) -> int: ...

class FileSystemSpec:
    @staticmethod
    def local() -> FileSystemSpec: ...
    @staticmethod
    def s3(
        *,
        endpoint: str,
        scheme: str,
        region: str,
        anonymous: bool,
        access_key: str,
        secret_key: str,
        session_token: str,
        profile: str,
        virtual_addressing: bool,
        certificate_file: str,
        certificate_folder: str,
        connect_seconds: float,
        stall_seconds: float,
        attempts: int,
    ) -> FileSystemSpec: ...
    @staticmethod
    def hosted(prefix: str, payload: bytes, attempts: int) -> FileSystemSpec:
        """The engine's threads call `headrace._storage._hosted.files_of` with the payload."""

class Listing:
    """Files, with their sizes. It can be pickled."""

    @property
    def paths(self) -> list[str]: ...
    @property
    def stamps(self) -> list[tuple[int, int]]:
        """Each file's size and time of change."""
    @property
    def label_names(self) -> list[str]: ...
    def files_at(self, indices: Sequence[int], /) -> Listing: ...
    def with_label(self, name: str, kind: LabelKind, texts: Sequence[str | None], /) -> Listing: ...

class LabelKind(enum.Enum):
    TEXT = 0
    INTEGER = 1
    FLOAT = 2
    BOOL = 3
    PATH = 4

class Origin:
    @staticmethod
    def range(
        name: str, rows: int, shape: Sequence[int] | None, parts: int, workers: int
    ) -> Origin: ...
    @staticmethod
    def parquet(
        name: str,
        file_system: FileSystemSpec,
        listing: Listing,
        columns: Sequence[str] | None,
        schema: bytes | None,
        raw_tensors: bytes | None,
        merges_schemas: bool,
        parts: int,
        workers: int,
    ) -> Origin: ...
    @staticmethod
    def whole_files(
        name: str,
        file_system: FileSystemSpec,
        listing: Listing,
        codec: str | None,
        expansion: int,
        row_bytes: int,
        parts: int,
        workers: int,
    ) -> Origin: ...
    @staticmethod
    def stored(
        name: str, store: int, blocks: int, rows: int, size: int, schema: bytes | None
    ) -> Origin: ...
    def with_file_shuffle(self, seed: int | None, reseeds: bool) -> Origin: ...
    def with_needs(self, resources: dict[str, float]) -> Origin: ...
    def with_retries(self, retries: int, missing: bool, denied: bool, other: bool) -> Origin: ...

class Step:
    @staticmethod
    def select(name: str, columns: Sequence[str]) -> Step: ...
    @staticmethod
    def drop(name: str, columns: Sequence[str]) -> Step: ...
    @staticmethod
    def rename(name: str, old: Sequence[str], new: Sequence[str]) -> Step: ...
    @staticmethod
    def with_columns(name: str, columns: Sequence[str], values: Sequence[bytes]) -> Step:
        """Each value, like a filter's condition, is a serialised Arrow expression."""
    @staticmethod
    def filter(name: str, condition: bytes) -> Step: ...
    @staticmethod
    def limit(name: str, rows: int) -> Step: ...
    @staticmethod
    def udf(
        name: str,
        payload: bytes,
        batch_rows: int,
        keeps_rows: bool,
        stateful: bool,
        expands: bool,
        at_start: int,
        most: int,
        lanes: int,
        gpus: float,
        retries: int,
        keeps_places: bool,
        resources: dict[str, float],
    ) -> Step: ...

class Plan:
    def __init__(
        self,
        origin: Origin,
        steps: Sequence[Step],
        block_bytes: int,
        ordered: bool,
        most_skips: int,
    ) -> None: ...
    def known_schema(self) -> Batch | None: ...
    def known_rows(self) -> int | None: ...
    def known_bytes(self) -> int | None: ...

class Seed:
    def __init__(self, value: int | None, reseeds: bool) -> None: ...

class Statistic(enum.Enum):
    COUNT = 0
    MISSING_PERCENTAGE = 1
    SUM = 2
    MIN = 3
    MAX = 4
    ABS_MAX = 5
    MEAN = 6
    STD = 7
    QUANTILE = 8
    LIST = 9
    UNIQUE = 10
    COUNT_DISTINCT = 11

class Aggregate:
    def __init__(
        self,
        statistic: Statistic,
        column: str | None,
        name: str,
        ignore_missing: bool,
        parameter: float,
    ) -> None: ...

class Fold:
    def __init__(self, keys: Sequence[str], aggregates: Sequence[Aggregate]) -> None: ...
    def step(self, name: str) -> Step: ...
    def partials(self, rows: Batch, stage: str) -> Batch: ...
    def results(self, partials: Batch, stage: str) -> Batch: ...

class SortKey:
    def __init__(self, column: str, descending: bool) -> None: ...

class Cut:
    def __init__(
        self, rows: int, parts: int, boundaries: Sequence[float], together: Sequence[str]
    ) -> None: ...

class Union: ...
class Zip: ...

class Repartition:
    def __init__(self, cut: Cut) -> None: ...

class Sort:
    def __init__(self, keys: Sequence[SortKey], cut: Cut) -> None: ...

class ShuffleRows:
    def __init__(self, seed: Seed, cut: Cut) -> None: ...

class ShuffleBlocks:
    def __init__(self, seed: Seed) -> None: ...

class Sample:
    def __init__(self, share: float, seed: Seed, column: str | None, complement: bool) -> None: ...

class ShuffleStream:
    def __init__(self, seed: Seed, window_bytes: int) -> None: ...

class Stratify:
    def __init__(self, column: str, share: float, rows: int | None, complement: bool) -> None: ...

class Combine:
    def __init__(self, fold: Fold) -> None: ...

_Derivation: TypeAlias = (
    Union
    | Zip
    | Repartition
    | Sort
    | ShuffleRows
    | ShuffleBlocks
    | ShuffleStream
    | Sample
    | Stratify
    | Combine
)

def derived_origin(
    name: str, derivation: _Derivation, plans: Sequence[Plan], splits: Sequence[int]
) -> Origin:
    """src/derive/derivation.h describes each derivation."""

def with_block_shuffle(origin: Origin, seed: Seed) -> Origin: ...
def group_rows(
    rows: Batch, keys: Sequence[str], is_sorted: bool, place: str
) -> tuple[Batch, list[int]]:
    """Returns the rows in the order of their keys, and where each group starts."""

class BatchBuilder:
    def __init__(self, most_rows: int) -> None: ...
    def append(self, rows: Batch) -> None: ...
    @property
    def rows(self) -> int: ...
    def finish(self) -> Batch: ...

class Stats:
    seconds: float
    rows: int
    expected_rows: int | None
    @property
    def stages(self) -> list[tuple[str, int, int | None]]:
        """The name of each, the rows that it has made, and those that it is expected to."""

    def text(self) -> str: ...
    def json(self) -> str: ...

class Remainder(enum.Enum):
    drop = 0
    keep = 1
    pad = 2

class Dealing:
    def __init__(
        self, consumers: int, equal: bool, remainder: Remainder, round_rows: int
    ) -> None: ...
    def share_of(self, rows: int, rank: int) -> int: ...

class Outset:
    def __init__(self, epoch: int, luck: int) -> None: ...
    @property
    def epoch(self) -> int: ...
    @property
    def luck(self) -> int: ...

class Position:
    finished: bool
    @staticmethod
    def at_start(outset: Outset, dealing: Dealing, rank: int) -> Position: ...
    @staticmethod
    def of(
        outset: Outset,
        dealing: Dealing,
        rank: int,
        finished: bool,
        received: int,
        details: Sequence[int],
    ) -> Position: ...
    def going_on(self) -> Position: ...
    @property
    def outset(self) -> Outset: ...
    @property
    def received(self) -> int: ...
    @property
    def details(self) -> list[int]: ...

class Ledger:
    @property
    def given(self) -> int: ...
    def position(self, had: int) -> Position: ...

def merge_positions(positions: Sequence[Position]) -> Outset: ...

class StoreWriter:
    def __init__(self, session: Session) -> None: ...
    @property
    def digest(self) -> int: ...
    def put(self, block: Batch, block_bytes: int) -> None: ...
    def cache(self, block: Batch) -> None: ...
    @property
    def handle(self) -> Handle: ...
    @property
    def blocks(self) -> int: ...
    def describe(self) -> tuple[int, int, bytes | None]:
        """The rows, their bytes, and the encoded schema."""

class Stream:
    def __init__(
        self,
        session: Session,
        split: int,
        rank: int,
        batch_rows: int,
        prefetch: int,
        drop_last: bool,
        join_strings: bool,
        shuffle_rows: int,
        seed: int | None,
        store: int = 0,
        on_progress: Callable[[Stats], float] | None = None,
        quiet: float = 0.0,
    ) -> None: ...
    @property
    def ledger(self) -> Ledger | None: ...
    def next(self) -> Batch | None: ...
    def next_receipt(self) -> tuple[Batch, int] | None: ...
    def mark_as_write(self) -> None: ...
    def drain_into(self, store: StoreWriter) -> None: ...
    def close(self) -> None: ...
    def schema(self) -> Batch | None: ...
    @property
    def stats(self) -> Stats: ...

class NumpyBatches:
    """Takes a stream's batches as dicts of ndarrays.

    It converts numbers and strings itself, and passes each batch's other columns to `convert`.
    """

    def __init__(self, stream: Stream, convert: Callable[[Batch], dict[str, Any]]) -> None: ...
    def next(self) -> dict[str, Any] | None: ...

class RowDicts:
    def __init__(self, cells: dict[str, list[Any]], rows: int) -> None: ...
    def __iter__(self) -> RowDicts: ...
    def __next__(self) -> dict[str, Any]: ...

def append_plain_results(
    items: Iterator[tuple[int, Any]],
    call: Callable[[Any], Any],
    columns: dict[str, list[Any]],
    origins: list[int],
    room: int,
) -> tuple[int, tuple[Any, int] | None]:
    """Files `call(item)` under `columns`, and each item's number under `origins`.

    It stops at the items' end, at `room` bytes, or at a result that is not a dict of immutable
    built-in values with the columns' names. It returns the bytes, and that result with its number.
    """

class FeatureColumn:
    name: str
    present: int
    least: float
    most: float
    one_dictionary: bool
    ordered: bool
    categories: Batch | None

class FeatureAssembler:
    def __init__(self, only: Sequence[str] | None, ignored: Sequence[str]) -> None: ...
    def assemble(self, block: Batch) -> Batch:
        """One float32 column, with `width` values for each row."""
    @property
    def width(self) -> int: ...
    def finish(self) -> list[FeatureColumn]: ...

class FeatureGatherer:
    def __init__(self, picks: Sequence[tuple[int, Sequence[float]]]) -> None:
        """A pick is a column of the input, or -1, and what its codes become, if it has any."""
    def gather(self, input: np.ndarray[Any, Any], output: np.ndarray[Any, Any]) -> None: ...

def usable_cores() -> int: ...

class FileFormat: ...

class ParquetOptions:
    """A dict's keys are the paths of leaf columns, and the empty one stands for all others."""

    compression: dict[str, str]
    column_encoding: dict[str, str]
    compression_level: dict[str, int]
    use_dictionary: dict[str, bool]
    write_statistics: dict[str, bool]
    version: str
    data_page_version: str | None
    coerce_timestamps: str | None
    data_page_size: int | None
    max_rows_per_page: int | None
    write_batch_size: int | None
    dictionary_pagesize_limit: int | None
    sorting_columns: list[tuple[int, bool, bool]]
    allow_truncated_timestamps: bool
    use_deprecated_int96_timestamps: bool
    use_compliant_nested_type: bool
    store_decimal_as_integer: bool
    write_time_adjusted_to_utc: bool
    store_schema: bool
    write_page_checksum: bool
    write_page_index: bool
    def format(self) -> FileFormat: ...

class CsvReading:
    skip_rows: int
    skip_rows_after_names: int
    auto_dict_max_cardinality: int
    column_names: list[str]
    timestamp_parsers: list[str]
    include_columns: list[str]
    null_values: list[str] | None
    true_values: list[str] | None
    false_values: list[str] | None
    delimiter: str | None
    quote_char: str | None
    escape_char: str | None
    decimal_point: str | None
    autogenerate_column_names: bool
    double_quote: bool
    ignore_empty_lines: bool
    pad_short_rows: bool
    include_missing_columns: bool
    check_utf8: bool
    strings_can_be_null: bool
    quoted_strings_can_be_null: bool
    auto_dict_encode: bool
    invalid_row_handler: bytes
    column_types: bytes
    default_column_type: bytes

class JsonReading:
    unexpected_field_behavior: str
    dates_by_name: bool
    explicit_schema: bytes

class LineReading:
    drop_empty_lines: bool

class TextOptions:
    codec: str | None
    encoding: str
    longest_record: int
    def __init__(self, reading: CsvReading | JsonReading | LineReading, /) -> None: ...

def knows_encoding(encoding: str, /) -> bool: ...
def text_origin(
    name: str,
    files: FileSystemSpec,
    listing: Listing,
    options: TextOptions,
    parts: int,
    workers: int,
    /,
) -> Origin: ...

class CsvWriting:
    include_header: bool
    delimiter: str
    null_string: str
    eol: str
    quoting_style: str
    quoting_header: str
    def format(self, codec: str, /) -> FileFormat: ...

class JsonWriting:
    lines: bool
    ascii: bool
    epoch: bool
    time_unit: str | None
    decimals: int | None
    def format(self, codec: str, /) -> FileFormat: ...

def numpy_format(session: Session, /) -> FileFormat: ...

class SaveMode(enum.Enum):
    APPEND = 0
    CREATE = 1
    OVERWRITE = 2

class Destination:
    def __init__(self, folder: str, write_id: str, mode: SaveMode, make_folder: bool) -> None: ...

class CutOptions:
    partition_columns: list[str]
    min_file_rows: int
    min_file_bytes: int
    max_file_rows: int | None
    part_rows: int | None

class WritePhase(enum.Enum):
    writing = 0
    widening = 1
    publishing = 2
    done = 3

class LoggedFile:
    def __init__(
        self, name: str, staged: str, size: int, index: int = 0, schema: int = 0
    ) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def staged(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def index(self) -> int: ...
    @property
    def schema(self) -> int: ...

class WriteProgress:
    number: int
    phase: WritePhase
    position: str
    widest_schema: str
    schemas: list[str]
    files: list[LoggedFile]
    saved_rows: list[LoggedFile]

class Resumption:
    def __init__(
        self,
        progress: WriteProgress,
        logs: Sequence[str],
        run_id: str,
        seconds: float,
        keeps_files_open: bool,
        /,
    ) -> None: ...

class LogFile:
    @property
    def name(self) -> str: ...
    @property
    def number(self) -> int: ...
    @property
    def text(self) -> bytes: ...

RESUME_FOLDER: str

def read_logs(files: FileSystemSpec, folder: str, /) -> list[LogFile]:
    """The highest number comes first."""

def finish_resumed_write(
    files: FileSystemSpec,
    destination: Destination,
    resumption: Resumption,
    encode: Callable[[WriteProgress], str],
    /,
) -> None: ...
def is_taken(files: FileSystemSpec, path: str, empty_is_free: bool, /) -> bool: ...
def parquet_layouts(
    files: FileSystemSpec, listing: Listing, /
) -> list[tuple[list[tuple[int, int]], list[str]]]:
    """For each file: the rows and the bytes in memory of each row group, and its codecs."""

def write_stream(
    source: Stream | Callable[[str], Stream] | None,
    session: Session,
    files: FileSystemSpec,
    format: FileFormat,
    destination: Destination,
    cut: CutOptions,
    name_file: Callable[[str, int], str],
    schema: bytes | None,
    threads: int,
    resuming: tuple[Resumption, Callable[[WriteProgress], str], Callable[[int], str]] | None,
) -> None:
    """The calls in `resuming` give a log's text and a position.

    A `source` that is callable is given a prefix for `write_bundle`, and opens a stream of
    receipts, which it must keep alive.
    """

def write_bundle(
    rows: Batch,
    session: Session,
    files: FileSystemSpec,
    format: FileFormat,
    folder: str,
    cut: CutOptions,
    schema: bytes | None,
    threads: int,
    prefix: str,
    attempt: str,
) -> bytes | None:
    """Returns a receipt, or None if this process sees no write that waits for it."""

def make_inherited_private() -> None: ...
def keep_heap_pages() -> None: ...
def serve_forks(fork: Callable[[bytes], int]) -> tuple[int, bytes] | None: ...
def serve_tasks(channel: int, host: object) -> None: ...
def list_files(
    spec: FileSystemSpec,
    paths: Sequence[bytes],
    extensions: Sequence[str],
    compressed: bool,
    ignores_missing: bool,
    /,
) -> Listing: ...
def make_s3_client(make: Callable[[], Any]) -> Any:
    """Calls `make` in a pause between the engine's requests, which it would otherwise wait for."""

def finish_storage() -> None: ...
