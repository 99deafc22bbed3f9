# The simulated boards of each node of the local cluster, separated by spaces. BOARDS@580 chooses its driver.
NODES ?= H100-80GB:8 A100-40GB:4+mig,L4:2
# Extra flags for `go test`, such as ARGS="-run TestExamples -v".
ARGS ?=
# The seed of `make soak`, and how long `make fuzz` runs each target.
SEED ?= $(shell date +%s)
FUZZTIME ?= 20s
VERSION ?= $(shell tools/version.sh)
# `make install` puts kerf in $(DESTDIR)$(PREFIX)/bin.
PREFIX ?= $(HOME)/.local
# `make dist` makes an archive of kerf for each of these.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

# Each of these is built from ./cmd/NAME.
PROGRAMS := kerf kerf-plugin kerf-controller kerf-mps kerf-mps-hook kerf-start-hook kerf-sim
# The names by which kubectl finds kerf, and its completion.
KERF_NAMES := kubectl-kerf kubectl_complete-kerf
MODULES := . cmd/kerf-scheduler e2e
OLDEST_KUBERNETES := 1.34.3

TOOLS := $(CURDIR)/.local/tools
CLUSTER := .local/tools/kerf-cluster
# Only some shells expand the tilde of PREFIX=~/DIR.
BINDIR = $(patsubst ~/%,$(HOME)/%,$(PREFIX)/bin)
GO_BUILD = go build -ldflags '-s -w -X github.com/kerf-gpu/kerf/internal/version.Version=$(VERSION) -X k8s.io/component-base/version.gitVersion=$(KUBERNETES)'
# gRPC's trace pages use templates, and so stop the linker from dropping unused
# methods: a third of the plugin, which would be resident on every node.
NO_TRACE := -tags grpcnotrace
INTEROP = go -C e2e test -count=1 -timeout=30m -tags interop
WITH_PEERS = PEERS="$(if $(PEERS),$(shell realpath -m "$(PEERS:~/%=$(HOME)/%)"))"
BUILD_STATIC = CGO_ENABLED=0 $(GO_BUILD) $(NO_TRACE)
# The release that kerf-scheduler is built on, and reports.
KUBERNETES := $(shell awk '$$1 == "k8s.io/kubernetes" { print $$2 }' cmd/kerf-scheduler/go.mod)

# Every build uses the same compiler flags, so that each package compiles once.
export CGO_ENABLED := 1
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations
export PATH := $(PATH):/usr/sbin:/sbin
# Without this, go test analyses every dependency again for its few checks. The target lint runs them all.
export GOFLAGS := $(shell go env GOFLAGS) -vet=off
# Compilers and linters finish sooner if they collect less garbage. What is measured keeps its defaults.
build lint unit verify cluster-tools: export GOGC ?= 200

.DEFAULT_GOAL := help
# Go uses every core by itself, and the checks must come before the slow steps.
.NOTPARALLEL:
.PHONY: help demo cluster-up cluster-down build install dist static-kerf generate check test lint unit verify e2e test-dist \
	interop interop-keda interop-kueue interop-oldest interop-nvidia interop-opencost interop-karpenter interop-cluster-autoscaler \
	soak fuzz bench-prepare bench-usage bench-controller bench-packing bench-scheduler bench-gangs bench-size bench-cli bench-scaler preflight packages cluster-cli cluster-tools e2e-tools clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-26s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: cluster-tools build ## Run the same pods under the stock scheduler and under Kerf's, on a new local cluster
	@$(CLUSTER) demo

cluster-up: cluster-tools build ## Start the local cluster and install the chart; NODES chooses the boards
	@$(CLUSTER) up $(NODES)

cluster-down: ## Stop the local cluster and delete its state
	@if [ -d .local/machines ]; then \
		[ -x $(CLUSTER) ] || $(MAKE) --no-print-directory cluster-cli; \
		$(CLUSTER) down; \
	fi

build: ## Build the programs into bin/
	@echo '==> Building Kerf $(VERSION)'
	@$(GO_BUILD) $(NO_TRACE) -o bin/ $(PROGRAMS:%=./cmd/%)
	@cd cmd/kerf-scheduler && $(GO_BUILD) -o "$(CURDIR)/bin/" .
	@# The hook runs on the node, whose libc may be older, or none. The linker warns of calls that Kerf's hooks never make.
	@output=$$(go build -ldflags '-s -w -linkmode external -extldflags -static' -o bin/ \
		github.com/NVIDIA/nvidia-container-toolkit/cmd/nvidia-cdi-hook 2>&1) || { echo "$$output" >&2; exit 1; }
	@$(GO_BUILD) -buildmode=c-shared -o bin/kerf-sim-nvml.so ./cmd/kerf-sim/nvml
	@rm -f bin/kerf-sim-nvml.h
	@$(BUILD_STATIC) -o bin/kerf-sim-tools ./cmd/kerf-sim/tools

install: ## Install the kerf command and kubectl plugin in PREFIX/bin; needs only Go
	@echo '==> Building kerf $(VERSION)'
	@set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
		$(BUILD_STATIC) -o "$$scratch/" ./cmd/kerf; \
		mkdir -p "$(DESTDIR)$(BINDIR)"; \
		install -m 755 "$$scratch/kerf" "$(DESTDIR)$(BINDIR)/kerf"
	@set -e; for name in $(KERF_NAMES); do ln -sf kerf "$(DESTDIR)$(BINDIR)/$$name"; done
	@echo "==> Installed kerf $(KERF_NAMES) in $(DESTDIR)$(BINDIR)"
	@[ -n "$(DESTDIR)" ] || [ "$$(command -v kubectl-kerf)" -ef "$(BINDIR)/kerf" ] || echo "    Put that directory first on your PATH."

dist: ## Write archives of kerf for PLATFORMS, the image, the chart and checksums to dist/
	@KERF_NAMES='$(KERF_NAMES)' tools/dist.sh '$(VERSION)' $(PLATFORMS)

static-kerf:
	@$(BUILD_STATIC) -o "$(OUTPUT)/" ./cmd/kerf

generate: ## Regenerate the generated files
	@tools/install.sh codegen proto
	PATH="$(TOOLS)/codegen:$(TOOLS)/proto:$$PATH" go generate ./...

check: lint ## Run before each commit: the linters, and the unit tests that need no root
	@# A simulated driver has device nodes, which only root can make.
	@go test $$(go list -f '{{.ImportPath}} {{.TestImports}} {{.XTestImports}}' ./... | awk '!/internal\/sim\/simtest/ { print $$1 }') $(ARGS)
	go -C cmd/kerf-scheduler test ./... $(ARGS)

test: preflight lint unit verify e2e ## Run every check that needs no other project's programs

lint: ## Run go vet and golangci-lint
	@tools/install.sh lint
	@set -e; for module in $(MODULES); do \
		echo "==> Linting $$module"; \
		(cd $$module && go vet ./... && "$(TOOLS)/lint/golangci-lint" run --allow-parallel-runners --config "$(CURDIR)/.golangci.yml" ./...); \
	done

unit: ## Run the unit tests with the race detector; ARGS goes to go test
	go test -race ./... $(ARGS)
	@# Without the race detector, for which all of kube-scheduler would be compiled again.
	go -C cmd/kerf-scheduler test ./... $(ARGS)

verify: ## Check that generated files are current and go.mod files tidy
	@tools/verify.sh

e2e: e2e-tools build ## Run the end-to-end tests on clusters of their own; ARGS goes to go test
	go -C e2e test -count=1 -p=2 -timeout=45m ./... $(ARGS)

test-dist: cluster-tools ## Run make install and make dist in a clone of HEAD, and Kerf from what they made
	go -C e2e test -count=1 -timeout=1h -v -tags dist ./dist $(ARGS)

interop: interop-keda interop-kueue interop-oldest interop-nvidia interop-opencost interop-karpenter interop-cluster-autoscaler ## Run all of the following

interop-keda: cluster-tools build ## Test the scaler with KEDA
	@tools/install.sh keda
	$(INTEROP) ./autoscaling $(ARGS)

interop-kueue: cluster-tools build ## Test the queues with Kueue
	@tools/install.sh kueue
	$(INTEROP) ./queues $(ARGS)

interop-oldest: cluster-tools build ## Test on the oldest supported Kubernetes; needs micromamba
	@tools/install.sh kubernetes-$(OLDEST_KUBERNETES)
	$(INTEROP) -run=TestTheOldestKubernetes . $(ARGS)

interop-nvidia: cluster-tools build ## Test Kerf and its simulator against NVIDIA's programs; PEERS names the folder of those built from source
	@tools/nvidia-packages.sh
	$(WITH_PEERS) $(INTEROP) -skip=TestOpenCost ./interop $(ARGS)

interop-opencost: e2e-tools build ## Test kerf cost with OpenCost; PEERS names the folder that holds it
	$(WITH_PEERS) $(INTEROP) -run=TestOpenCost ./interop $(ARGS)

interop-karpenter: cluster-tools build ## Test the node pools with Karpenter
	@tools/install.sh karpenter
	$(INTEROP) -run=TestKarpenter ./nodepools $(ARGS)

interop-cluster-autoscaler: cluster-tools build ## Test them with Cluster Autoscaler; PEERS names the folder that holds it
	$(WITH_PEERS) $(INTEROP) -run=TestClusterAutoscaler ./nodepools $(ARGS)

soak: cluster-tools build ## Run the model test for 100,000 operations with 1,000 crashes; SEED sets its seed
	go -C e2e test -count=1 -timeout=2h -v -run=TestModel ./proof -seed=$(SEED) -operations=100000 -crashes=1000 $(ARGS)

fuzz: ## Fuzz the record and config decoders, each target for FUZZTIME
	@set -e; for package in ./internal/node/record ./api/nvidia/v1beta1; do \
		targets=$$(go test -list='^Fuzz' $$package); \
		for target in $$(echo "$$targets" | grep '^Fuzz'); do \
			echo "==> $$target in $$package"; \
			go test -run='^$$' -fuzz="^$$target\$$" -fuzztime=$(FUZZTIME) -fuzzminimizetime=1s $$package; \
		done; \
	done

bench-prepare: cluster-tools build ## Time Prepare against a do-nothing driver, and measure the plugin's memory
	go -C e2e test -run='^$$' -bench=Prepare -benchtime=1x ./bench $(ARGS)

bench-usage: cluster-tools build ## Measure what sampling 384 claims costs in CPU, memory and Prepare's time
	go -C e2e test -run='^$$' -bench=Usage -benchtime=1x ./bench $(ARGS)

bench-controller: cluster-tools build ## Hold the controller to its budgets with 1,000 nodes and 10,000 claims
	go -C e2e test -count=1 -timeout=30m -v ./scale -nodes=1000 -idle=30s

bench-packing: ## Hold placement and consolidation to their figures; OPENB names the folder of Alibaba's public trace
	@$(GO_BUILD) -o bin/ ./cmd/kerf
	go test -run='^$$' -bench='Plan|ClaimsBySize' -benchtime=1x -p=1 ./internal/cli/replay ./internal/fleet
	OPENB="$(if $(OPENB),$(shell realpath -m "$(OPENB)"))" go test -run='^$$' -bench=Packing -benchtime=1x -timeout=30m ./internal/cli/replay/bench

bench-scheduler: cluster-tools build ## Hold kerf-scheduler to its budgets against the stock scheduler, on 100 and 1,000 nodes
	go -C e2e test -run='^$$' -bench='Scheduler|Verdict|Tenant' -benchtime=1x -timeout=30m -v ./packing $(ARGS)

bench-gangs: cluster-tools build ## Replay gangs beside first fit and Kueue's best fit, and place one of 128 pods beside the stock scheduler
	go test -run='^$$' -bench=Gangs -benchtime=1x -timeout=30m ./internal/placement/gang/bench
	go -C e2e test -run='^$$' -bench=Gang -benchtime=1x -timeout=1h -v ./packing $(ARGS)

bench-size: ## Hold kerf size to its figures; PARVAGPU names the folder of ParvaGPU's measurements
	PARVAGPU="$(if $(PARVAGPU),$(shell realpath -m "$(PARVAGPU)"))" go test -run='^$$' -bench=Size -benchtime=1x ./internal/cli/size/bench

bench-cli: cluster-tools build ## Time kerf status and kerf explain on 1,000 nodes against merely listing the objects
	go -C e2e test -run='^$$' -bench=Commands -benchtime=1x -timeout=30m -v ./scale -nodes=1000 $(ARGS)

bench-scaler: cluster-tools build ## Compare the cost of one workload's answer to KEDA in a small and a large cluster
	go -C e2e test -run='^$$' -bench=Answer -benchtime=1x ./autoscaling $(ARGS)

preflight: ## Check that this machine can run the local cluster
	@tools/preflight.sh

packages: preflight ## Install the distribution packages that the local cluster needs
	@tools/packages.sh

cluster-cli:
	@echo '==> Building the cluster launcher'
	@go -C e2e build -ldflags '-s -w' -o "$(TOOLS)/" ./cmd/...

cluster-tools: packages cluster-cli
	@tools/install.sh kubernetes etcd containerd helm
	@mkdir -p .local/bin
	@ln -sf ../tools/kubernetes/kubectl ../tools/helm/helm .local/bin/
	@for name in kerf $(KERF_NAMES); do ln -sf ../../bin/kerf .local/bin/$$name; done

e2e-tools: cluster-tools ## Get all that `go test` in e2e/ needs, except bin/
	@tools/packages.sh prometheus

clean: cluster-down ## Remove bin/, dist/ and .local/, but not the tools in ~/.cache/kerf
	rm -rf bin dist .local
