# docs/benchmarks.md has what each of these measures, and the figures.
.PHONY: bench bench-record bench-optimize bench-tune bench-variables bench-workload bench-report bench-ranks bench-msccl
.PHONY: bench-diagnose-logs bench-diagnose-nodes

.PHONY: bench-check
bench-check:
	$(GO) test ./internal/rules -run '^$$' -bench Review

bench-optimize:
	$(GO) test ./analyzer/internal/tuning/optimize -run '^$$' -bench SimulatedSweeps -benchtime 1x

# make bench-optimize-table OTHER=/path/to/another/nccltune
.PHONY: bench-optimize-table
bench-optimize-table: $(BUILD)/nccltune
	OTHER="$(abspath $(OTHER))" $(GO_TEST) ./analyzer -run '^$$' -bench OptimizeLargeTable -benchtime 3x

.PHONY: bench-refusal
bench-refusal:
	$(GO) test ./analyzer/internal/tuning/measure -run '^$$' -bench Refusal -benchtime 3x

bench-tune:
	$(GO) test ./analyzer/internal/tuning/search -run '^$$' -bench SimulatedClusters -benchtime 1x

bench-diagnose-logs: $(BUILD)/nccltune
	$(GO_TEST) ./analyzer -run '^$$' -bench DiagnoseLogs -benchtime 9x

bench-diagnose-nodes:
	$(GO) test ./analyzer/internal/health/survey -run '^$$' -bench SimulatedSurveys -benchtime 1x -timeout 30m

bench-variables:
	$(GO) test ./analyzer/internal/tuning/search/variables -run '^$$' -bench SimulatedVariables -benchtime 1x -timeout 30m

.PHONY: bench-compare
bench-compare:
	$(GO) test ./analyzer/internal/compare -run '^$$' -bench Verdicts -benchtime 1x -timeout 30m

bench-msccl:
	$(GO) test -run '^$$' -bench . -benchtime 10x ./analyzer/msccl

# make bench OTHER=/path/to/another/tuner.so
bench: $(BUILD)/libnccl-tuner.so $(BUILD)/test/bench
	$(BUILD)/test/bench $(abspath $(BUILD))/libnccl-tuner.so $(abspath $(OTHER))

bench-record: $(BUILD)/libnccl-tuner.so $(BUILD)/test/bench_record
	$(BUILD)/test/bench_record $(abspath $(BUILD))/libnccl-tuner.so

bench-workload: all
	NCCLTUNE_HOME="$(abspath $(BUILD))" $(GO) test ./analyzer -run '^$$' -bench WorkloadAgainstAwk -benchtime 3x -timeout 30m

bench-report: $(BUILD)/nccltune
	$(GO_TEST) ./analyzer -run '^$$' -bench ReportAgainstGzip -benchtime 9x
	$(GO_TEST) ./analyzer -run '^$$' -bench 'ReportGrowth|Report1024Ranks' -benchtime 3x -timeout 30m

bench-ranks:
	$(GO) test ./analyzer -run '^$$' -bench '^BenchmarkRanks(Dumps)?$$' -benchtime 7x
