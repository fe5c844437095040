package: pmdaopenmetrics
description: Performance Co-Pilot agent that scrapes OpenMetrics endpoints
license: MIT
homepage: https://github.com/pmdago/pmda
# PCP has an agent of the same name, which returns when this one is removed.
replace: true
# Sources can have more metrics than pmlogger can record, so each site chooses.
record: false
