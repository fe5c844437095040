# The servers to poll, by name. Their user needs the role pg_monitor, and its password
# goes in the file "password" beside this one. Restart the agent after a change.
#
# main:
#   url: postgres://pcp@127.0.0.1/shop
#   tables: ^public\.   # a regular expression for SCHEMA.TABLE; by default, all tables
