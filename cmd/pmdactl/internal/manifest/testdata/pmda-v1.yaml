format: 1
package: acme-metrics
version: 1.10
description: Queues of the Acme broker
license: MIT
maintainer: Acme Operations <ops@example.com>
homepage: https://example.com/acme
config: [acme.conf]
secrets:
  - password
args: [-config, "${CONFIG_DIR}/acme.conf", -port, 7000]
replace: true
record:
  interval: 10s
  metrics: [acme.queue]
