VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
PLATFORMS = linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
CORE = ./roll ./internal/layout ./internal/spin ./internal/store ./appender ./tailer ./queue
FUZZTIME ?= 5m
ROW ?= append

.PHONY: build demo test test-portable test-race test-arm64 test-faults test-interop soak fuzz vet lint bench bench-sink bench-stage bench-forward bench-peers bench-docs profile dist clean

build:
	$(BUILD) -o bin/qdump ./cmd/qdump

demo: build
	go run ./examples/demo -qdump bin/qdump

test:
	go test ./...
	go -C e2e test ./...

# The fallbacks that macOS and other processors get.
test-portable:
	go test -tags portable $(CORE) ./fuzz ./sink ./sink/internal/... ./cmd/qdump/internal/match

test-race:
	go test -race -timeout 30m ./...
	go -C e2e test -race -timeout 30m ./...

# Needs qemu-user. It keeps a record of every address that was ever mapped, and tailers use new ones, so it gets only 39 bits of them.
test-arm64:
	QEMU_RESERVED_VA=512G CHRONQ_TEST_EMULATED=1 GOARCH=arm64 go test -exec qemu-aarch64 -timeout 30m $(CORE) ./fuzz

# Real power cuts and full disks, on images of its own. Needs root; it skips, and says so, where it may not mount.
test-faults:
	go test -tags faults -count 1 -v -run 'Real|NoFreeByte|AFullDiskAtOpen|ReadOnlyMount|OwnImage|Frozen' ./fuzz

# Real peers on loopback. Needs mosquitto, mosquitto-clients, kcat, a JDK and Maven, which fetches Kafka and Chronicle Queue.
test-interop:
	PATH="$$PATH:/usr/sbin" go -C e2e test -tags interop -count 1 ./...
	go test -tags interop -count 1 ./chronicle

# Leaves an appender, tailers and a forwarder running on a small disk image. Needs root.
SOAK ?= 10m
soak:
	go test -tags faults -count 1 -v -timeout 0 -run '^TestSoak$$' ./fuzz -soak $(SOAK)

fuzz:
	set -e; for package in $$(go list ./...); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 30x $$package; \
		done; \
	done

vet:
	go build ./...
	go vet -tags faults,interop ./...
	go vet -tags portable ./...
	GOOS=darwin GOARCH=arm64 go vet ./...
	go -C e2e vet -tags interop ./...
	go -C bench vet ./...

lint:
	golangci-lint run ./...
	golangci-lint run --build-tags portable ./...
	cd e2e && golangci-lint run ./...
	cd bench && golangci-lint run ./...

bench:
	go -C bench run .

bench-sink:
	go -C bench run ./sinkbench
	go -C bench run ./sharedbench

bench-stage:
	go -C bench run ./stagebench

bench-forward:
	go -C bench test ./forwardbench -run '^$$' -bench 'Forward|Mirror' -benchtime 7x

bench-peers:
	go -C bench run . -contenders all

# Measures the figures of docs/performance.md, and writes its tables and plots. Needs root, to empty the page cache.
bench-docs:
	go -C bench run . -contenders all -drop-caches -docs ../docs

# make profile ROW=read, or ROW='forwardbench BenchmarkForwardHTTP'. FLAME= leaves out the flame graph.
FLAME ?= -flame
profile:
	cd bench && ./profile.sh $(FLAME) $(ROW)

dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=qdump-$(VERSION)-$$platform; \
		GOOS=$${platform%-*} GOARCH=$${platform#*-} $(BUILD) -o dist/$$name/qdump ./cmd/qdump; \
		cp -R LICENSE README.md docs dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done

clean:
	rm -rf bin dist bench/out
