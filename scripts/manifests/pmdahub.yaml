package: pmdahub
description: Performance Co-Pilot agent to which services publish metrics
license: MIT
homepage: https://github.com/pmdago/pmda
