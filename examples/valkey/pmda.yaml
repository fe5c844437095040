version: 1.0.0
description: Valkey and Redis metrics for Performance Co-Pilot
license: MIT

config: [valkey.conf]
secrets: [password]
args: [--config, "${CONFIG_DIR}/valkey.conf", --password-file, "${CONFIG_DIR}/password"]
