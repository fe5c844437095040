format: 1
version: 1.0.0
description: A fleet of servers
license: MIT
config: [note.txt]
args: [-note, "${CONFIG_DIR}/note.txt"]
record: {interval: 10s, metrics: [fleet.size]}
