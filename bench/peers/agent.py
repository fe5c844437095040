"""The benchmark's agent on PCP's Python library. It serves the plain table only."""

import os

import cpmapi
from pcp.pmapi import pmUnits
from pcp.pmda import PMDA, pmdaIndom, pmdaInstid, pmdaMetric

METRICS = int(os.environ.get("BENCH_METRICS", "10"))
INSTANCES = int(os.environ.get("BENCH_INSTANCES", "1000"))

values = list(range(METRICS * INSTANCES))
fetches = 0


def count_fetch():
    global fetches
    fetches += 1


def read(_cluster, item, instance):
    return [values[instance * METRICS + item] + fetches, 1]


def main():
    agent = PMDA("bench", 251)
    indom = agent.indom(0)
    agent.add_indom(pmdaIndom(indom, [pmdaInstid(i, f"i{i}") for i in range(INSTANCES)]))
    for m in range(METRICS):
        metric = pmdaMetric(agent.pmid(0, m), cpmapi.PM_TYPE_U64, indom, cpmapi.PM_SEM_COUNTER, pmUnits())
        agent.add_metric(f"bench.m{m}", metric)
    agent.set_fetch(count_fetch)
    agent.set_fetch_callback(read)
    agent.run()


if __name__ == "__main__":
    main()
