GO    ?= go
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/nccltune

LINT_VERSION := 2.12.2
LINT         := $(CACHE)/golangci-lint-$(LINT_VERSION)/bin/golangci-lint

.PHONY: all test lint clean FORCE

all: build/nccltune

# Go decides what is stale, so its targets always run.
build/nccltune: FORCE
	CGO_ENABLED=0 $(GO) build -trimpath -o $@ ./cmd/nccltune

test:
	$(GO) test -race ./...

lint: $(LINT)
	$(GO) vet ./...
	$(LINT) run ./...

$(LINT):
	micromamba create -y -q -p $(CACHE)/golangci-lint-$(LINT_VERSION) -c conda-forge --override-channels golangci-lint=$(LINT_VERSION)

clean:
	rm -rf build dist
