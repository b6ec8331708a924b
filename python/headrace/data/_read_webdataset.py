"""Reads tar files in the WebDataset layout."""

import fnmatch
import functools
import tarfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from headrace.data._find_files import Paths
from headrace.data._plan import Apply
from headrace.data._read_arguments import codec_in, readers_for
from headrace.data._read_custom import read_datasource
from headrace.data._udf import Udf
from headrace.data._webdataset_decoding import Decoder, Sample, functions_in, table_of_samples
from headrace.data.context import DataContext
from headrace.data.dataset import Dataset
from headrace.data.datasource.file_based_datasource import FileBasedDatasource

Selection = Callable[[str], bool] | Sequence[str] | None
_BYTES_PER_MEMBER = 256  # for Python's objects, so that a block of tiny members has an end too


def read_webdataset(
    paths: Paths,
    *,
    filesystem: Any = None,
    parallelism: int = -1,
    arrow_open_stream_args: Mapping[str, Any] | None = None,
    meta_provider: Any = None,
    partition_filter: Any = None,
    decoder: Any = True,
    fileselect: Selection = None,
    filerename: Callable[[str], str] | Sequence[Callable[[str], str]] | None = None,
    suffixes: Selection = None,
    verbose_open: bool = False,
    shuffle: Any = None,
    include_paths: bool = False,
    file_extensions: Sequence[str] | None = None,
    concurrency: int | None = None,
    override_num_blocks: int | None = None,
    expand_json: bool = False,
    ray_remote_args: dict[str, Any] | None = None,
    **remote_args: Any,
) -> Dataset:
    """Makes a row of each run of a tar's members whose names are the same up to the first dot.

    That part is the column "__key__", the rest of each name is a column, and "__url__" is the
    shard. Members are decoded by their extensions, or by `decoder`; None leaves them bytes.

    >>> import io, tarfile
    >>> with tarfile.open("shard.tar", "w") as tar:
    ...     for name, data in [("a.txt", b"cat"), ("a.cls", b"3")]:
    ...         member = tarfile.TarInfo(name)
    ...         member.size = len(data)
    ...         tar.addfile(member, io.BytesIO(data))
    >>> headrace.data.read_webdataset("shard.tar").drop_columns("__url__").take_all()
    [{'__key__': 'a', 'txt': 'cat', 'cls': 3}]
    """
    workers = readers_for("read_webdataset", concurrency, ray_remote_args, remote_args)
    source = WebDatasetDatasource(
        paths,
        _matcher("fileselect", fileselect),
        functions_in("filerename", filerename),
        _matcher("suffixes", suffixes),
        bool(verbose_open),
        filesystem=filesystem,
        open_stream_args={
            "compression": codec_in("arrow_open_stream_args", arrow_open_stream_args)
        },
        meta_provider=meta_provider,
        partition_filter=partition_filter,
        shuffle=shuffle,
        include_paths=include_paths,
        file_extensions=file_extensions,
    )
    samples = read_datasource(
        source,
        parallelism=parallelism,
        concurrency=concurrency,
        override_num_blocks=override_num_blocks,
        ray_remote_args=(ray_remote_args or {}) | remote_args,
    )
    # A stage of its own, so that all the cores decode even one shard.
    udf = Udf("map_batches", "DecodeWebDataset", Decoder(decoder, bool(expand_json)), "pyarrow")
    return samples._then(Apply(udf, 0, False, workers, (Decoder.__module__,), keeps_places=True))


class WebDatasetDatasource(FileBasedDatasource):
    """Its rows are samples that are not decoded yet."""

    def __init__(
        self,
        paths: Paths,
        selects_member: Callable[[str], bool],
        renamers: list[Callable[[str], str]],
        selects_suffix: Callable[[str], bool],
        verbose: bool,
        **options: Any,
    ) -> None:
        super().__init__(paths, **options)
        self._selects_member = selects_member
        self._renamers = renamers
        self._selects_suffix = selects_suffix
        self._verbose = verbose

    def _function_name(self) -> str:
        return "read_webdataset"

    def _read_stream(self, f: pa.NativeFile, path: str) -> Iterator[pa.Table]:
        name, block_bytes = self._name_of(path), DataContext.get_current()._block_bytes
        if self._verbose:
            print(f"reading {name}")
        samples, nbytes = [], 0
        try:
            for sample in self._samples(f, name):
                samples.append(sample)
                nbytes += sum(len(data) + _BYTES_PER_MEMBER for data in sample.members.values())
                nbytes += _BYTES_PER_MEMBER
                if nbytes >= block_bytes:
                    yield table_of_samples(samples, path, name)
                    samples, nbytes = [], 0
        except tarfile.TarError as error:
            raise ValueError(f"cannot read {name} as a tar file: {error}") from None
        if samples:
            yield table_of_samples(samples, path, name)

    def _samples(self, file: pa.NativeFile, shard: str) -> Iterator[Sample]:
        sample, seen = None, set()
        for name, read in _members(file):
            for rename in self._renamers:
                name = rename(name)
            folder, slash, base = name.rpartition("/")
            stem, dot, suffix = base.partition(".")
            if not stem or not dot or not self._selects_member(name):
                continue
            key = folder + slash + stem
            if sample is None or key != sample.key:
                if key in seen:
                    raise ValueError(
                        f"{shard}: the members of the sample {key!r} are not next to each other. "
                        "Make the file again, as with tar --sort=name."
                    )
                if sample is not None:
                    yield sample
                seen.add(key)
                sample = Sample(key, {})
            if suffix in sample.members:
                raise ValueError(f"{shard} has two members named {name!r}")
            if self._selects_suffix(suffix):
                sample.members[suffix] = read()
        if sample is not None:
            yield sample


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the end, which would lose rows in silence."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(
                f"it is damaged or cut short at byte {archive.offset} ({error})"
            ) from None


def _members(file: pa.NativeFile) -> Iterator[tuple[str, Callable[[], bytes]]]:
    """Yields each file's name, and a function that reads it before the next is taken."""
    with tarfile.open(fileobj=file, mode="r|*", tarinfo=_StrictHeader) as archive:
        while (member := archive.next()) is not None:
            vars(archive)["members"].clear()  # it would keep every header
            if member.isreg() and (contents := archive.extractfile(member)) is not None:
                yield member.name, contents.read


def _matcher(argument: str, selection: Selection) -> Callable[[str], bool]:
    if callable(selection):
        return selection
    if selection is None:
        return lambda _: True
    patterns = [selection] if isinstance(selection, str) else selection
    if not isinstance(patterns, list | tuple | set) or not all(
        isinstance(p, str) for p in patterns
    ):
        raise TypeError(f"{argument} must be a function or a list of patterns, not {selection!r}")
    return functools.partial(_matches, list(patterns))


def _matches(patterns: list[str], name: str) -> bool:
    """A pattern may leave out the dot before a suffix, unless it has wildcards."""
    return any(
        fnmatch.fnmatch(f".{name}", pattern)
        if "*" in pattern or "?" in pattern
        else pattern in (name, f".{name}")
        for pattern in patterns
    )
