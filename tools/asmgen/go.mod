module github.com/jacquard/jacquard/tools/asmgen

go 1.26.0

require (
	github.com/mmcloughlin/avo v0.6.0
	github.com/jacquard/jacquard v0.0.0
)

require (
	github.com/gofrs/flock v0.13.2 // indirect
	github.com/klauspost/cpuid/v2 v2.4.2 // indirect
	github.com/pbnjay/memory v0.0.0-20210728143218-7b4eea64cf58 // indirect
	github.com/samber/lo v1.53.0 // indirect
	golang.org/x/mod v0.44.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
	golang.org/x/text v0.45.0 // indirect
	golang.org/x/tools v0.54.0 // indirect
)

replace github.com/jacquard/jacquard => ../..
