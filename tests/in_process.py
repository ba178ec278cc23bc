"""Studies on a worker in the tests' own process, which saves the seconds that one takes to start."""

from distributed import LocalCluster

import gridtrial


def run_study(source, **options):
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        memory_limit=0,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        return gridtrial.study(source, scheduler=cluster.scheduler_address, **options)
