// A module of its own, so that the driver stays out of the module graph of those who import pmda.
module github.com/pmdago/pmda/examples/postgres

go 1.26.0

require (
	github.com/georgysavva/scany/v2 v2.1.4
	github.com/jackc/pgx/v5 v5.13.0
	github.com/pmdago/pmda v0.0.0
	go.yaml.in/yaml/v3 v3.0.4
)

require (
	github.com/jackc/pgpassfile v1.0.0 // indirect
	github.com/jackc/pgservicefile v0.0.0-20240606120523-5a60cdf6a761 // indirect
	github.com/jackc/puddle/v2 v2.2.3 // indirect
	github.com/kr/text v0.2.0 // indirect
	golang.org/x/sync v0.22.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
	golang.org/x/text v0.41.0 // indirect
)

replace github.com/pmdago/pmda => ../..
