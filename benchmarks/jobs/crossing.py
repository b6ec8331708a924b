"""Runs an ingest job on a cluster with one consumer on each node, and tells what has crossed."""

import re
import time
from typing import Any

import ray

from benchmarks.jobs import expected, program, work
from benchmarks.jobs.work import BATCH_ROWS, Tally
from headrace.cluster import _mail
from headrace.runtime import _job


class Consumer:
    def consume(self, job: str, shard: Any) -> tuple[Tally, str]:
        batches = shard.iter_batches(batch_size=BATCH_ROWS[job])
        if job == "parquet_split":
            return work.consume(batches, work.tally_blobs), shard.stats()
        return work.consume(batches, lambda batch: work.tally_pages(batch["data"])), shard.stats()


def crossed(stats: str) -> float:
    (percent,) = re.findall(r"crossed between them: .* \(([\d.]+)%\)", stats)
    return float(percent) / 100


def coordinators_cpu() -> float:
    coordinator = ray.get_actor(_mail.actor_name(_job.cluster_name() or ""))
    return float(ray.get(coordinator.__ray_call__.remote(lambda _: time.process_time())))


def main() -> None:
    arguments = program.parser(__doc__, ["bulk_ingest", "parquet_split"]).parse_args()
    job, inputs, figures = arguments.job, program.inputs_of(arguments), {}
    ray.init(logging_level="ERROR")
    if job == "parquet_split":
        rows = ray.data.read_parquet(str(inputs.folder("images")))
        gib = rows.size_bytes() / 2**30
    else:
        rows = ray.data.range_tensor(inputs.bulk_rows, shape=work.BULK_SHAPE)
        gib = rows.size_bytes() / 2**30
        rows = rows.map_batches(lambda frame: frame * 2, batch_format="pandas")
    nodes = [node["NodeID"] for node in ray.nodes()]
    consumer = ray.remote(num_cpus=0)(Consumer)
    for name, hints in (("without_hints", None), ("with_hints", nodes)):
        actors = [consumer.options(scheduling_strategy=_mail.on_node(n)).remote() for n in nodes]
        shards = rows.streaming_split(len(nodes), equal=job == "bulk_ingest", locality_hints=hints)
        cpu, start = coordinators_cpu(), time.perf_counter()
        calls = [a.consume.remote(job, shard) for a, shard in zip(actors, shards, strict=True)]
        tallies, stats = zip(*ray.get(calls), strict=True)
        figures[f"job_s_{name}"] = round(time.perf_counter() - start, 2)
        figures["coordinator_ms_per_gib"] = round((coordinators_cpu() - cpu) * 1000 / gib, 1)
        figures[f"crossed_{name}"] = max(map(crossed, stats))
        expected.verify(job, inputs, work.combined(tallies))
    program.print_result(figures)


if __name__ == "__main__":
    main()
