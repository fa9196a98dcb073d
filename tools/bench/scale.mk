# `make bench-scale`: 10 million launches under 5,000 names. Needs the sqlite3 shell and 1 GB of disk.
SCALE_WRITER := $(BUILD)/bench/scale-writer

$(SCALE_WRITER): $(BUILD)/obj/tools/bench/scale_writer.o $(LIBRARY)
	@echo "  LINK    $@"; mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

.PHONY: bench-scale
bench-scale: $(PROGRAM) $(SCALE_WRITER)
	$(Q)$(PYTHON) tools/bench/scale.py $(PROGRAM) $(SCALE_WRITER) $(SCALE_FLAGS)
