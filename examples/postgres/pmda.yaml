version: 1.0.0
description: PostgreSQL metrics for Performance Co-Pilot
license: MIT
config: [postgres.yaml]
secrets: [password]
args: [--config, "${CONFIG_DIR}/postgres.yaml", --password-file, "${CONFIG_DIR}/password"]
