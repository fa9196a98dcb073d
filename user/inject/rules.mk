# These libraries are loaded into the traced command, not linked into the tracer.
SOURCES := $(filter-out user/inject/%,$(SOURCES))

all: $(BUILD)/libgpuenergy-ranges.so
$(BUILD)/libgpuenergy-ranges.so: user/inject/ranges.c $(wildcard user/inject/*.h) bpf/shared.h
	@echo "  CC      $<"; mkdir -p $(@D)
	$(Q)$(CC) $(CPPFLAGS) $(CFLAGS) -shared -fPIC $(LDFLAGS) $< -ldl -o $@
