package: pmdactl
description: tool that creates, checks and installs Performance Co-Pilot agents
license: MIT
homepage: https://github.com/pmdago/pmda
